about: A gang gets the nodes that it lacks in the zone where it lacks the fewest, and Karpenter's label goes afterwards.
projectOnly: true
flags: [--autoscaler=karpenter, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: east, labels: {pool: gpu, topology.kubernetes.io/zone: east}}}
- {kind: Node, metadata: {name: west, labels: {pool: gpu, topology.kubernetes.io/zone: west}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: gpu, topology.kubernetes.io/zone: east}}}
- {kind: Pod, metadata: {name: fills-a}, spec: {nodeName: a, requests: {cpu: "4"}}}
- {kind: Node, metadata: {name: b, labels: {pool: gpu, topology.kubernetes.io/zone: west}}}
steps:
- create:
  - kind: Pod
    copies: 3
    metadata:
      name: train
      labels: {policy-scheduler/gang: train}
      annotations: {policy-scheduler/gang-min: "3", policy-scheduler/gang-within: topology.kubernetes.io/zone}
    spec: {requests: {cpu: "3"}}
  expect:
  - {pods: policy-scheduler/gang=train, perNode: {b: 1, west-new-0: 1, west-new-1: 1}}
- wait: 3
  expect:
  - {bought: {west: 2}}
  - {pods: policy-scheduler/node-request, perNode: {}}
  - {object: {kind: Node, metadata: {name: b, labels: {policy-scheduler/existing: null}}}}
