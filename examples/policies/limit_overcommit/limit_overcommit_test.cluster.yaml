limit_overcommit_cluster_test:
- name: limits stop at 125% of memory
  files: [../../clusters/limit_overcommit.yaml]
  expect:
  - {pods: app=cache, perNode: {a: 4, pending: 2}}
