startup_limit_cluster_test:
- name: each node starts three
  files: [../../clusters/startup_limit.yaml]
  expect:
  - {pods: app=web, perNode: {a: 3, b: 3, pending: 2}}
