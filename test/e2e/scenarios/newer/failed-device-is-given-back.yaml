about: When a binding failure condition turns true, the claim is freed and the pod gets another device.
gates: [DRAConsumableCapacity, DRAExtendedResource, DRADeviceBindingConditions, NominatedNodeNameForExpectation]
given:
- {kind: Node, metadata: {name: n1}}
- {kind: Node, metadata: {name: n2}}
- {kind: DeviceClass, metadata: {name: gpu}, spec: {}}
- {kind: ResourceSlice, metadata: {name: n1}, spec: {driver: gpu.example.com, nodeName: n1, pool: {name: n1, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0, bindingConditions: [Attached], bindingFailureConditions: [Broken]}]}}
- {kind: ResourceClaim, metadata: {name: c}, spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}}
steps:
- create:
  - {kind: Pod, metadata: {name: p}, spec: {resourceClaims: [{name: gpu, resourceClaimName: c}]}}
  expect:
  - {object: {kind: ResourceClaim, metadata: {name: c}, status: {allocation: {devices: {results: [{pool: n1}]}}}}}
  - {pod: p, unbound: true, nominated: n1}
- restart: true
  delete:
  - {kind: ResourceSlice, metadata: {name: n1}}
  create:
  - {kind: ResourceSlice, metadata: {name: n2}, spec: {driver: gpu.example.com, nodeName: n2, pool: {name: n2, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0}]}}
  wait: 1
  expect:
  - {pod: p, unbound: true, nominated: n1}
- patch:
  - {kind: ResourceClaim, metadata: {name: c}, status: {devices: [{driver: gpu.example.com, pool: n1, device: gpu-0, conditions: [{type: Broken, status: "True", reason: Fault, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}]}}
  expect:
  - {pod: p, node: [n2]}
