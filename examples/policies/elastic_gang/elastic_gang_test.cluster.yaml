elastic_gang_cluster_test:
- name: both Jobs get their minimum
  files: [../../clusters/elastic_gang.yaml]
  expect:
  - {pods: app=first, perNode: {a: 2, pending: 2}}
  - {pods: app=second, perNode: {a: 2, pending: 2}}
