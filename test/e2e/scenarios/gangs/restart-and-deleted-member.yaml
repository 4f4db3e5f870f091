about: A waiting member says how many it lacks, and neither a restart nor a deleted member leaves room held.
projectOnly: true
given:
- {kind: Node, metadata: {name: n1}}
steps:
- create:
  - {kind: Pod, metadata: {name: g1, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "1"}}}
  - {kind: Pod, metadata: {name: g2, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "1"}}}
  expect:
  - {pod: g1, pending: ["waiting for gang train: it has 2 of the 3 members that it needs."]}
- restart: true
- delete:
  - {kind: Pod, metadata: {name: g2}}
  create:
  - {kind: Pod, metadata: {name: solo}, spec: {requests: {cpu: "4"}}}
  expect:
  - {pod: solo, node: [n1]}
  # It no longer fits, and must not make an autoscaler add a node.
  - {object: {kind: Pod, metadata: {name: g1}, status: {conditions: [{reason: WaitingForGangMembers, message: "~it has 1 of the 3 members"}]}}}
- delete:
  - {kind: Pod, metadata: {name: solo}}
  create:
  - {kind: Pod, metadata: {name: g3, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "1"}}}
  - {kind: Pod, metadata: {name: g4, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "1"}}}
  expect:
  - {pods: policy-scheduler/gang=train, perNode: {n1: 3}}
# Bound members count, so a replacement need not wait.
- restart: true
  delete:
  - {kind: Pod, metadata: {name: g1}}
  create:
  - {kind: Pod, metadata: {name: g5, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "1"}}}
  expect:
  - {pod: g5, node: [n1]}
