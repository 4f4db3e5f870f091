gpu_fragmentation_cluster_test:
- name: each share takes the gap that larger pods cannot use
  files: [../../clusters/gpu_fragmentation.yaml]
  expect:
  - {pod: notebook, node: tight}
  - {pod: serve, node: roomy}
  - {pod: train, node: empty}
- name: the sizes decide, so the tightest gap is kept if typical pods fit it exactly
  files: [../../clusters/gpu_fragmentation.yaml]
  data:
    gpu_pod_sizes: [{cpu: 1000, gpus: 1, share: 350, pods: 9}, {cpu: 1000, gpus: 1, share: 1000, pods: 1}]
  expect:
  - {pod: notebook, node: roomy}
