team_share_cluster_test:
- name: one team stops at half, which leaves room for the other
  files: [../../clusters/team_share.yaml]
  expect:
  - {pods: app=bidder, perNode: {shared-1: 2, pending: 2}}
  - {pods: app=indexer, perNode: {shared-1: 2}}
