hot_node_cluster_test:
- name: pods go from the hot node to the calm one
  files: [../../clusters/hot_node.yaml]
  moves: true
  now: "2026-01-15T12:01:00Z"
  expect:
  - {pods: app=web, perNode: {calm: 2}}
