about: A gang evicts only if that makes room for all its members, and binds none before the last victim is gone.
projectOnly: true
given:
- {kind: PriorityClass, metadata: {name: high}, value: 1000}
- {kind: Node, metadata: {name: n1}}
- {kind: Pod, metadata: {name: quick}, spec: {nodeName: n1, requests: {cpu: "4"}}}
- {kind: Pod, metadata: {name: slow, labels: {linger: "true"}}, spec: {nodeName: n2, requests: {cpu: "4"}}}
steps:
- create:
  - {kind: Pod, metadata: {name: g1, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "2"}}, spec: {priorityClassName: high, requests: {cpu: "4"}}}
  - {kind: Pod, metadata: {name: g2, labels: {policy-scheduler/gang: train}, annotations: {policy-scheduler/gang-min: "2"}}, spec: {priorityClassName: high, requests: {cpu: "4"}}}
  expect:
  - {pods: policy-scheduler/gang=train, perNode: {pending: 2}}
  - {pod: quick, node: [n1]}
- create:
  - {kind: Node, metadata: {name: n2}}
  expect:
  - {pod: quick, gone: true}
  - {pod: slow, event: Preempted}
- create:
  - {kind: Pod, metadata: {name: opportunist}, spec: {requests: {cpu: "1"}}}
  expect:
  - {pod: opportunist, pending: ["2 Insufficient cpu"]}
  - {pods: policy-scheduler/gang=train, perNode: {pending: 2}}
- delete:
  - {kind: Pod, metadata: {name: slow}}
  expect:
  - {pods: policy-scheduler/gang=train, perNode: {n1: 1, n2: 1}}
