free_vram_cluster_test:
- name: the most free VRAM wins
  files: [../../clusters/free_vram.yaml]
  expect:
  - {pod: inference, node: gpu-2}
