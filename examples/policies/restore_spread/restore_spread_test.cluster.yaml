restore_spread_cluster_test:
- name: one pod goes to the zone that is back
  files: [../../clusters/restore_spread.yaml]
  moves: true
  expect:
  - {pods: app=web, perNode: {a1: 1, b1: 1, c1: 1}}
