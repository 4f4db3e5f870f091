team_quota_cluster_test:
- name: blue takes back its quota, and no more
  files: [../../clusters/team_quota.yaml]
  expect:
  - {pods: team=blue, perNode: {a: 2, pending: 1}, evicts: [red-3, red-4]}
