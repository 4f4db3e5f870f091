tightest_rack_cluster_test:
- name: a Job takes the smallest rack that holds it, and one that no rack holds waits
  files: [../../clusters/tightest_rack.yaml]
  expect:
  - {pods: app=train, perNode: {b-1: 1, b-2: 1}}
  - {pods: app=wide, perNode: {pending: 4}}
