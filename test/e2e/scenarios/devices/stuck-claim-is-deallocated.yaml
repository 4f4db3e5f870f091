about: A claim that nobody uses gives up its device on a node that the pod cannot go to, and gets another.
given:
- {kind: Node, metadata: {name: n1}, spec: {unschedulable: true}}
- {kind: DeviceClass, metadata: {name: gpu}}
- {kind: ResourceSlice, metadata: {name: n2}, spec: {driver: gpu.example.com, nodeName: n2, pool: {name: n2, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0}]}}
- kind: ResourceClaim
  metadata: {name: gpu}
  spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
  status:
    allocation:
      devices: {results: [{request: gpu, driver: gpu.example.com, pool: n1, device: gpu-0}]}
      nodeSelector: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}
steps:
- create:
  - {kind: Pod, metadata: {name: p}, spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}]}}
  expect:
  - {pod: p, pending: ["1 node(s) were unschedulable"]}
- create:
  - {kind: Node, metadata: {name: n2}}
  expect:
  - {pod: p, node: [n2]}
  - {object: {kind: ResourceClaim, metadata: {name: gpu}, status: {allocation: {devices: {results: [{pool: n2}]}}}}}
