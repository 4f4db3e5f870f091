about: Three replicas that a rule keeps off spot nodes get the two steady nodes that they need, and no spot node.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: spot, labels: {pool: spot}}}
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: spot}}}
- {kind: Pod, metadata: {name: fills-a}, spec: {nodeName: a, requests: {cpu: "4"}}}
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- {kind: Pod, metadata: {name: fills-b}, spec: {nodeName: b, requests: {cpu: "4"}}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    databases.rego: |
      package scheduler.databases

      applies if input.pod.metadata.labels.tier == "db"

      deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"
steps:
- create:
  - {kind: Pod, copies: 3, metadata: {name: db, labels: {tier: db}}, spec: {requests: {cpu: "2"}}}
  expect:
  - {pod: db-0, node: [steady-new-0, steady-new-1]}
  - {pod: db-1, node: [steady-new-0, steady-new-1]}
  - {pod: db-2, node: [steady-new-0, steady-new-1]}
- wait: 3
  expect:
  - {bought: {steady: 2}}
