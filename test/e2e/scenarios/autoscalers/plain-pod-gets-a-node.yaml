about: A pod that only the default rules refuse gets one node from the autoscaler.
pools:
- {kind: Node, metadata: {name: spot, labels: {pool: spot}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: spot}}}
- {kind: Pod, metadata: {name: fills-a}, spec: {nodeName: a, requests: {cpu: "4"}}}
steps:
- create:
  - {kind: Pod, metadata: {name: web, labels: {app: web}}, spec: {requests: {cpu: "2"}}}
  expect:
  - {pods: app=web, perNode: {spot-new-0: 1}}
  - {bought: {spot: 1}}
