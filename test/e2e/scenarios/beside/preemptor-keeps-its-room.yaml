about: Room that a preemptor has cleared is not booked twice. A nominee keeps it from kube-scheduler's less important pod.
projectOnly: true
beside: true
given:
- {kind: PriorityClass, metadata: {name: high}, value: 1000}
- {kind: Node, metadata: {name: a}}
- {kind: Pod, metadata: {name: low}, spec: {nodeName: a, requests: {cpu: "4"}}}
steps:
- create:
  - {kind: Pod, metadata: {name: theirs}, spec: {schedulerName: default-scheduler, requests: {cpu: "4"}}}
  expect:
  - {pod: theirs, pending: [Insufficient cpu]}
- create:
  - {kind: Pod, metadata: {name: urgent}, spec: {priorityClassName: high, requests: {cpu: "4"}}}
  expect:
  - {pod: urgent, node: [a]}
  - {pod: theirs, unbound: true}
