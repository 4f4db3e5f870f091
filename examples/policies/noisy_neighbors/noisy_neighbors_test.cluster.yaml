noisy_neighbors_cluster_test:
- name: each pod keeps away from the other sort
  files: [../../clusters/noisy_neighbors.yaml]
  expect:
  - {pod: compiler, node: loud}
  - {pod: cache, node: quiet}
