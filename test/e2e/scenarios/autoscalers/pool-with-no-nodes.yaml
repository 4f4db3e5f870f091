about: A pool at size zero is bought from if data.example_nodes describes it.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: spot, labels: {pool: spot}}}
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: spot}}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    databases.rego: |
      package scheduler.databases

      applies if input.pod.metadata.labels.tier == "db"

      deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"
    examples.yaml: |
      example_nodes:
      - metadata: {labels: {pool: steady}}
        status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
steps:
- create:
  - {kind: Pod, metadata: {name: db, labels: {tier: db}}, spec: {requests: {cpu: "2"}}}
  expect:
  - {pods: tier=db, perNode: {steady-new-0: 1}}
  - {bought: {steady: 1}}
