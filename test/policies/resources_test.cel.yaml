resources_test:
- name: fits an empty node, and scores the mean of what stays free
  input: &quarter
    requests: {cpu: 1000, memory: 1073741824, pods: 1}
    scoring_requests: {cpu: 1000, memory: 1073741824}
    allocatable: {cpu: 4000, memory: 8589934592, pods: 110}
  expect: {deny: [], score: 81}
- name: fits exactly
  input:
    requests: {cpu: 1000, pods: 1}
    allocatable: {cpu: 4000, pods: 3}
    requested: {cpu: 3000, pods: 2}
  expect: {deny: []}
- name: reports every shortfall
  input:
    requests: {cpu: 1001, memory: 2, ephemeral-storage: 1, example.com/gpu: 1, pods: 1}
    allocatable: {cpu: 4000, memory: 1, pods: 2}
    requested: {cpu: 3000, pods: 2}
  expect:
    deny: [Insufficient cpu, Insufficient memory, Insufficient ephemeral-storage, Insufficient example.com/gpu, Too many pods]
- name: a zero request passes an overcommitted node
  input:
    requests: {cpu: 0, pods: 1}
    allocatable: {cpu: 1000, pods: 10}
    requested: {cpu: 2000, pods: 1}
  expect: {deny: []}
- name: missing input
  expect: {deny: [], score: 0}
- name: a node that reports nothing takes no pod
  input: {requests: {pods: 1}}
  expect: {deny: [Too many pods], score: 0}
- name: only extended resources can be ignored
  params:
    ignored_resources: [cpu, hugepages-2Mi, a.example/gpu]
    ignored_resource_groups: [b.example, kubernetes.io]
  input:
    requests: {cpu: 1, hugepages-2Mi: 1, a.example/gpu: 1, a.example/nic: 1, b.example/gpu: 1, kubernetes.io/x: 1}
  expect:
    deny: [Insufficient cpu, Insufficient hugepages-2Mi, Insufficient a.example/nic, Insufficient kubernetes.io/x]

- name: a resource that devices back must fit only where a device plugin lists it
  input:
    requests: {a.example/gpu: 2, a.example/nic: 2}
    device_resources: [a.example/gpu, a.example/nic]
    allocatable: {a.example/nic: 1}
  expect:
    deny: [Insufficient a.example/nic]

- name: the score uses scoring requests
  input:
    requests: {cpu: 0, memory: 0}
    scoring_requests: {cpu: 100, memory: 200}
    allocatable: {cpu: 1000, memory: 1000}
    scoring_requested: {cpu: 100, memory: 400}
  expect: {score: 60}
- name: an overcommitted resource scores 0 and keeps its weight
  input:
    scoring_requests: {cpu: 100, memory: 100}
    allocatable: {cpu: 1000, memory: 1000}
    scoring_requested: {cpu: 5000}
  expect: {score: 45}
- name: a resource that the node lacks drops out
  input: {scoring_requests: {cpu: 100, memory: 100}, allocatable: {cpu: 1000}}
  expect: {score: 90}
- name: weights, of which a missing one is 1
  params: {resources: [{name: cpu, weight: 3}, {name: memory}]}
  input: *quarter
  expect: {score: 78}
- name: an extended resource counts when requested
  params: &gpu {resources: [{name: cpu, weight: 1}, {name: example.com/gpu, weight: 1}]}
  input: {scoring_requests: {cpu: 100, example.com/gpu: 2}, allocatable: {cpu: 1000, example.com/gpu: 4}}
  expect: {score: 70}
- name: an extended resource drops out when not requested
  params: *gpu
  input: {scoring_requests: {cpu: 100}, allocatable: {cpu: 1000, example.com/gpu: 4}}
  expect: {score: 90}
- name: no scored resources
  params: {resources: []}
  input: *quarter
  expect: {score: 0}

- name: MostAllocated
  params: {strategy: MostAllocated}
  input: *quarter
  expect: {score: 18}
- name: MostAllocated stops at 100
  params: {strategy: MostAllocated}
  input: {scoring_requests: {cpu: 2000}, allocatable: {cpu: 1000}}
  expect: {score: 100}
- name: RequestedToCapacityRatio rounds to the nearest
  params: {strategy: RequestedToCapacityRatio}
  input: *quarter
  expect: {score: 19}
- name: a falling segment truncates towards zero
  params:
    strategy: RequestedToCapacityRatio
    shape: [{utilization: 0, score: 0}, {utilization: 10, score: 10}, {utilization: 80, score: 2}]
  input: {scoring_requests: {cpu: 25}, allocatable: {cpu: 100}}
  expect: {score: 83}
- name: a shape is level beyond its ends
  params:
    strategy: RequestedToCapacityRatio
    shape: [{utilization: 15, score: 2}, {utilization: 20, score: 7}]
  input: *quarter
  expect: {score: 45}
- name: under a shape a resource that scores 0 drops out
  params: {strategy: RequestedToCapacityRatio}
  input: {scoring_requests: {cpu: 50}, allocatable: {cpu: 100, memory: 100}}
  expect: {score: 50}

- name: a saturated request fits nowhere
  input:
    requests: {memory: &max 9223372036854775807}
    scoring_requests: {memory: *max}
    allocatable: {memory: *max}
  expect: {deny: [Insufficient memory], score: 0}
- name: saturated sums do not overflow
  input:
    requests: {memory: 9223372036854775806}
    scoring_requests: {memory: *max}
    allocatable: {memory: 1}
    requested: {memory: *max}
    scoring_requested: {memory: *max}
  expect: {deny: [Insufficient memory], score: 0}
- name: half of 8Ei
  params: {resources: [{name: ephemeral-storage, weight: 100}], strategy: MostAllocated}
  input:
    requests: {ephemeral-storage: 4611686018427387904}
    scoring_requests: {ephemeral-storage: 4611686018427387904}
    allocatable: {ephemeral-storage: *max}
  expect: {deny: [], score: 50}
- name: all of 8Ei is free
  input: {allocatable: {memory: *max}}
  expect: {score: 100}
