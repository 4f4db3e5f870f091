about: With no flag, a gang that holds room is still seen by the autoscaler.
projectOnly: true
pools:
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: steady}}}
- {kind: Pod, metadata: {name: fills-a}, spec: {nodeName: a, requests: {cpu: "4"}}}
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- {kind: Pod, metadata: {name: fills-b}, spec: {nodeName: b, requests: {cpu: "4"}}}
steps:
- create:
  - {kind: Pod, copies: 2, metadata: {name: train, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "2", policy-scheduler/gang-hold-after: 0s}}, spec: {requests: {cpu: "4"}}}
  expect:
  - {pods: policy-scheduler/gang=train, perNode: {steady-new-0: 1, steady-new-1: 1}}
  - {bought: {steady: 2}}
