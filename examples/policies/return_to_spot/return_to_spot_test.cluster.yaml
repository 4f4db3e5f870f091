return_to_spot_cluster_test:
- name: as many return as fit
  files: [../../clusters/return_to_spot.yaml]
  moves: true
  expect:
  - {pods: app=worker, perNode: {spot: 2, on-demand: 1}}
