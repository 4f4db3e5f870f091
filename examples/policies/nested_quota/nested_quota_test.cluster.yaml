nested_quota_cluster_test:
- name: a team takes back its organisation's quota, and no more
  files: [../../clusters/nested_quota.yaml]
  expect:
  - {pods: team=search, perNode: {a: 2, pending: 1}, evicts: [vision-5, vision-6]}
