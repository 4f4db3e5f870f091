about: A pod that a rule keeps from a neighbour gets a new node of the same pool.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
given:
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- {kind: Pod, metadata: {name: delicate, labels: {latency: critical}}, spec: {nodeName: b, requests: {cpu: "1"}}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    quiet.rego: |
      package scheduler.quiet

      applies if input.pod.metadata.labels.noisy == "true"

      deny contains "node(s) ran a latency-critical pod" if {
        some neighbor in input.neighbors
        neighbor.labels.latency == "critical"
      }
steps:
- create:
  - {kind: Pod, metadata: {name: loud, labels: {noisy: "true"}}, spec: {requests: {cpu: "1"}}}
  expect:
  - {pods: noisy=true, perNode: {steady-new-0: 1}}
- wait: 3
  expect:
  - {bought: {steady: 1}}
