consolidate_cluster_test:
- name: the two emptier nodes are vacated
  files: [../../clusters/consolidate.yaml]
  moves: true
  expect:
  - {pod: web-2, node: a}
  - {pod: api-1, node: a}
