node_expiry_cluster_test:
- name: only the short Job uses the node that expires
  files: [../../clusters/node_expiry.yaml]
  now: "2026-01-15T12:00:00Z"
  expect:
  - {pods: app=long, perNode: {lasting: 1, pending: 1}}
  - {pods: app=short, perNode: {expiring: 1}}
