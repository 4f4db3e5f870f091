backfill_cluster_test:
- name: the shortest pod gets the room that the gang cannot use yet
  files: [../../clusters/backfill.yaml]
  expect:
  - {pod: short, node: [b]}
  - {pod: long, pending: []}
  - {pod: medium, pending: []}
  - {pods: policy-scheduler/gang=train, perNode: {pending: 2}}
