gpu_packing_cluster_test:
- name: GPU pods fill one node, and the rest spread over the CPU nodes
  files: [../../clusters/gpu_packing.yaml]
  expect:
  - {pods: app=train, perNode: {gpu-1: 3}}
  - {pods: app=web, perNode: {cpu-1: 2, cpu-2: 2}}
