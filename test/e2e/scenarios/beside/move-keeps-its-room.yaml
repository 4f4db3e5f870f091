about: A move's nominee keeps its room from kube-scheduler until the replacement is bound, also over a restart.
projectOnly: true
beside: true
kubelets: true
controllers: [statefulset-controller]
given:
- {kind: Node, metadata: {name: a, labels: {pool: spot}}, status: {allocatable: {cpu: "2"}}}
- {kind: Node, metadata: {name: b, labels: {pool: steady}}, status: {allocatable: {cpu: "2"}}}
- {kind: Node, metadata: {name: c, labels: {pool: steady}}, status: {allocatable: {cpu: "2"}}}
- {kind: Pod, metadata: {name: never}, spec: {schedulerName: default-scheduler, requests: {cpu: "64"}}}
- kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 2
    serviceName: db
    updateStrategy: {type: OnDelete}
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {requests: {cpu: "2"}}}
- {kind: Pod, metadata: {name: db-0, labels: {app: db}, ownerReferences: [{kind: StatefulSet, name: db}]},
   spec: {nodeName: c, requests: {cpu: "2"}}}
- {kind: Pod, metadata: {name: db-1, labels: {app: db, linger: "true"}, ownerReferences: [{kind: StatefulSet, name: db}]},
   spec: {nodeName: a, requests: {cpu: "2"}}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    no_spot.rego: |
      # METADATA
      # custom:
      #   move: true
      package scheduler.no_spot

      deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"
steps:
- within: 40
  expect:
  - {object: {kind: Pod, metadata: {name: db-1}, status: {conditions: [{type: DisruptionTarget, reason: EvictionByEvictionAPI}]}}}
- create:
  - {kind: Pod, metadata: {name: rival}, spec: {schedulerName: default-scheduler, requests: {cpu: "2"}}}
  wait: 2
  expect:
  - {pod: rival, unbound: true}
- restart: true
  wait: 6
  expect:
  - {pod: rival, unbound: true}
- delete:
  - {kind: Pod, metadata: {name: db-1}}
  expect:
  - {pod: db-1, node: [b]}
  - {pod: rival, node: [a]}
  - {pods: policy-scheduler/nominee, bound: 0, made: 1}
