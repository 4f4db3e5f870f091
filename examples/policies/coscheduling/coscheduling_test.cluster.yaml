coscheduling_cluster_test:
- name: a group that does not fit takes no room, and a pod waits for its group
  files: [../../clusters/coscheduling.yaml]
  expect:
  - {pods: app=large, perNode: {pending: 5}}
  - {pods: app=small, perNode: {n1: 1, n2: 1}}
  - {pods: app=orphan, perNode: {pending: 1}}
