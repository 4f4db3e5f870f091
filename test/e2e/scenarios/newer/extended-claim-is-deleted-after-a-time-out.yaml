about: When a device is not ready within bindingTimeout, the claim that was made for an extended resource frees it for other pods.
projectOnly: true
gates: [DRAConsumableCapacity, DRAExtendedResource, DRADeviceBindingConditions, NominatedNodeNameForExpectation]
profile: {pluginConfig: [{name: DynamicResources, args: {bindingTimeout: 3s}}]}
given:
- {kind: Node, metadata: {name: n1}}
- {kind: Node, metadata: {name: n2}}
- {kind: DeviceClass, metadata: {name: gpu}, spec: {extendedResourceName: example.com/gpu}}
- {kind: ResourceSlice, metadata: {name: n1}, spec: {driver: gpu.example.com, nodeName: n1, pool: {name: n1, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0, bindingConditions: [Attached], bindingFailureConditions: [Broken]}]}}
steps:
- create:
  - {kind: Pod, metadata: {name: slow}, spec: {requests: {example.com/gpu: "1"}}}
  expect:
  - {pod: slow, event: BindingConditionsPending}
- delete:
  - {kind: ResourceSlice, metadata: {name: n1}}
  create:
  - {kind: ResourceSlice, metadata: {name: n2}, spec: {driver: gpu.example.com, nodeName: n2, pool: {name: n2, generation: 1, resourceSliceCount: 1}, devices: [{name: gpu-0}]}}
  expect:
  - {pod: slow, node: [n2]}
- create:
  - {kind: ResourceSlice, metadata: {name: n1}, spec: {driver: gpu.example.com, nodeName: n1, pool: {name: n1, generation: 2, resourceSliceCount: 1}, devices: [{name: gpu-0}]}}
  - {kind: Pod, metadata: {name: next}, spec: {requests: {example.com/gpu: "1"}}}
  expect:
  - {pod: next, node: [n1]}
