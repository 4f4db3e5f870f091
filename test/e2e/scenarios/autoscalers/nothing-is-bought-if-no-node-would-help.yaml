about: A pod that a rule refuses on any node, new ones too, buys none, and buys one when the rule lets it go.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
given:
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- {kind: Pod, metadata: {name: fills-b}, spec: {nodeName: b, requests: {cpu: "4"}}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    frozen.rego: |
      package scheduler.frozen

      deny contains "node(s) were closed to a frozen team" if input.pod.metadata.labels.team in data.frozen
    frozen.yaml: |
      frozen: [search]
steps:
- create:
  - {kind: Pod, metadata: {name: web, labels: {team: search}}, spec: {requests: {cpu: "2"}}}
  wait: 5
  expect:
  - {object: {kind: Pod, metadata: {name: web}, status: {conditions: [{type: PodScheduled, status: "False", reason: RefusedByPolicy}]}}}
  - {bought: {}}
- patch:
  - {kind: ConfigMap, metadata: {name: rules, namespace: kube-system}, data: {frozen.yaml: "frozen: [ads]"}}
  expect:
  - {pods: team=search, perNode: {steady-new-0: 1}}
  - {bought: {steady: 1}}
