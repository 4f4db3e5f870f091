about: A node whose pod only the default rules would let go elsewhere is marked against scale-down, until the pod has another place.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: spot, labels: {pool: spot}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: spot}}}
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- kind: ReplicaSet
  metadata: {name: db}
  spec:
    replicas: 1
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db, tier: db}}, spec: {requests: {cpu: "1"}}}
- {kind: Pod, metadata: {name: db-0, labels: {app: db, tier: db}, ownerReferences: [{kind: ReplicaSet, name: db}]},
   spec: {nodeName: b, requests: {cpu: "1"}}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    databases.rego: |
      package scheduler.databases

      applies if input.pod.metadata.labels.tier == "db"

      deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"
steps:
- expect:
  - {object: {kind: Node, metadata: {name: b, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: "true"}}}}
  - {object: {kind: Node, metadata: {name: a, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null}}}}
- create:
  - {kind: Node, metadata: {name: c, labels: {pool: steady}}}
  expect:
  - {object: {kind: Node, metadata: {name: b, annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: null}}}}
