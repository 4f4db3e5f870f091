least_served_cluster_test:
- name: two backlogs share the node evenly, though one is older
  files: [../../clusters/least_served.yaml]
  expect:
  - {pods: team=red, perNode: {a: 2, pending: 2}}
  - {pods: team=blue, perNode: {a: 2, pending: 2}}
