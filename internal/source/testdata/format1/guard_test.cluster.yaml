guard_cluster_test:
- name: only the steady pool is open
  files: [../format1-cluster.yaml]
  expect:
  - {pod: web, node: steady}
