max_replicas_cluster_test:
- name: replicas beyond the limits wait
  files: [../../clusters/max_replicas.yaml]
  expect:
  - {pods: app=web, perNode: {a-1: 2, a-2: 2, b-1: 2, pending: 1}}
  - {pods: app=quorum, perNode: {a-1: 1, b-1: 1, pending: 1}}
