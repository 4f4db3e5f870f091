gpu_packing_test:
- name: a GPU pod scores the share of GPUs that it leaves in use
  input: {requests: {nvidia.com/gpu: 1}, allocatable: {nvidia.com/gpu: 4}, requested: {nvidia.com/gpu: 2}}
  expect: {deny: [], score: 75}
- name: another pod is refused a GPU node
  input: {allocatable: {nvidia.com/gpu: 4}}
  expect: {deny: [node(s) were kept for GPU pods]}
- name: a DaemonSet is exempt
  input: {owners: [{kind: DaemonSet}]}
  expect: {applies: false}
- name: another vendor
  params: {resource: amd.com/gpu}
  input: {requests: {amd.com/gpu: 1}, allocatable: {amd.com/gpu: 2}}
  expect: {deny: [], score: 50}
- name: missing input
  expect: {deny: [], score: 0}
