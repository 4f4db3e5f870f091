about: A replacement that only the stopping pod keeps off its node waits for that node, and takes no worse one.
projectOnly: true
kubelets: true
controllers: [replicaset-controller]
given:
- {kind: Node, metadata: {name: steady-a, labels: {zone: a}}}
- {kind: Node, metadata: {name: spot-a, labels: {zone: a, pool: spot}}}
- {kind: Node, metadata: {name: spot-b, labels: {zone: b, pool: spot}}}
- {kind: Node, metadata: {name: steady-c, labels: {zone: c}}}
- kind: ReplicaSet
  metadata: {name: web}
  spec:
    replicas: 2
    selector: {matchLabels: {app: web}}
    template:
      metadata: {labels: {app: web}}
      spec:
        affinity: &apart
          podAntiAffinity:
            requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {matchLabels: {app: web}}}]
- {kind: Pod, metadata: {name: web-0, labels: {app: web, linger: "true"}, ownerReferences: [{kind: ReplicaSet, name: web}]},
   spec: {nodeName: steady-a, affinity: *apart}}
- {kind: Pod, metadata: {name: web-1, labels: {app: web}, ownerReferences: [{kind: ReplicaSet, name: web}]},
   spec: {nodeName: spot-b, affinity: *apart}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    home.rego: |
      package scheduler.home

      move contains "it belongs on a spot node" if not input.node.metadata.labels.pool
steps:
- expect:
  - {pods: app=web, perNode: {steady-a: 1, spot-b: 1, pending: 1}}
- delete:
  - {kind: Pod, metadata: {name: web-0}}
  expect:
  - {pods: app=web, perNode: {spot-a: 1, spot-b: 1}, made: 3}
