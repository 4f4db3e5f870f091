namespace_pools_cluster_test:
- name: a confined pod waits rather than leave its pool
  files: [../../clusters/namespace_pools.yaml]
  expect:
  - {pod: payments/ledger, node: secure-1}
  - {pod: payments/audit, pending: [1 node(s) were outside the namespace's pools]}
  - {pod: web, node: general-1}
