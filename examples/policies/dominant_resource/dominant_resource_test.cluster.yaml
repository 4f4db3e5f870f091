dominant_resource_cluster_test:
- name: the dominant shares come out equal
  files: [../../clusters/dominant_resource.yaml]
  expect:
  - {pods: team=red, perNode: {a: 3, pending: 2}}
  - {pods: team=blue, perNode: {a: 2, pending: 3}}
