about: Of two gangs whose members arrive in turn, one gets the room, and the other follows when it is done.
projectOnly: true
given:
- {kind: Node, metadata: {name: n1}}
- {kind: Node, metadata: {name: n2}}
steps:
- create:
  - {kind: Pod, metadata: {name: a1, labels: {policy-scheduler/gang: a}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "2"}}}
  - {kind: Pod, metadata: {name: b1, labels: {policy-scheduler/gang: b}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "2"}}}
  - {kind: Pod, metadata: {name: a2, labels: {policy-scheduler/gang: a}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "2"}}}
  - {kind: Pod, metadata: {name: b2, labels: {policy-scheduler/gang: b}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "2"}}}
  - {kind: Pod, metadata: {name: a3, labels: {policy-scheduler/gang: a}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "2"}}}
  - {kind: Pod, metadata: {name: b3, labels: {policy-scheduler/gang: b}, annotations: {policy-scheduler/gang-min: "3"}}, spec: {requests: {cpu: "2"}}}
  expect:
  - {pod: a1, node: [n1, n2]}
  - {pod: a2, node: [n1, n2]}
  - {pod: a3, node: [n1, n2]}
  - {pods: policy-scheduler/gang=b, perNode: {pending: 3}}
  - {pod: b1, pending: ["waiting for gang b: only 1 of the 3 members that it needs have room", "2 Insufficient cpu"]}
- delete:
  - {kind: Pod, metadata: {name: a1}}
  - {kind: Pod, metadata: {name: a2}}
  expect:
  - {pod: b1, node: [n1, n2]}
  - {pod: b2, node: [n1, n2]}
  - {pod: b3, node: [n1, n2]}
