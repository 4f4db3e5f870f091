free_vram_test:
- name: scores the node's figure
  data: {free_vram_mib: {a: 2048}}
  input: &gpu-pod {requests: {nvidia.com/gpu: 1}, node: {metadata: {name: a}}}
  expect: {score: 2048}
- name: a node without a figure scores 0
  data: {free_vram_mib: {b: 2048}}
  input: *gpu-pod
  expect: {score: 0}
- name: no data
  input: *gpu-pod
  expect: {score: 0}
- name: other pods are left alone
  expect: {applies: false}
