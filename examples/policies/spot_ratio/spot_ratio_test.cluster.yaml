spot_ratio_cluster_test:
- name: each Deployment gets its own ratio
  files: [../../clusters/spot_ratio.yaml]
  expect:
  - {pods: app=web, perNode: {spot: 2, on-demand: 2}}
  - {pods: app=worker, perNode: {spot: 4, on-demand: 1}}
  - {pods: app=checkout, perNode: {on-demand: 2}}
