gpu_best_fit_cluster_test:
- name: shares fill the small node, which leaves two whole GPUs
  files: [../../clusters/gpu_best_fit.yaml]
  expect:
  - {pod: notebook, node: small}
  - {pod: serve, node: small}
  - {pod: train, node: large}
