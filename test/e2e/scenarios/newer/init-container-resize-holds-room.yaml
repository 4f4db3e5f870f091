about: An init container that is being shrunk in place holds its old request until its status shows the new one.
projectOnly: true
given:
- {kind: Node, metadata: {name: n1}}
- kind: Pod
  metadata: {name: shrinking}
  spec:
    nodeName: n1
    initContainers: [{name: setup, image: pause, resources: {requests: {cpu: 1}}}]
    containers: [{name: app}]
  status: {initContainerStatuses: [{name: setup, allocatedResources: {cpu: 3}, resources: {requests: {cpu: 3}}}]}
steps:
- create:
  - {kind: Pod, metadata: {name: waiting}, spec: {requests: {cpu: 2}}}
  expect:
  - {pod: waiting, pending: ["1 Insufficient cpu"]}
- patch:
  - kind: Pod
    metadata: {name: shrinking}
    status: {initContainerStatuses: [{name: setup, allocatedResources: {cpu: 1}, resources: {requests: {cpu: 1}}}]}
  expect:
  - {pod: waiting, node: [n1]}
