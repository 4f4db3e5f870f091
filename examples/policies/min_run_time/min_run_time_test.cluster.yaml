min_run_time_cluster_test:
- name: the oldest pod goes, since the others are protected
  files: [../../clusters/min_run_time.yaml]
  now: "2026-01-15T12:09:00Z"
  expect:
  - {pod: urgent, node: a, evicts: [old]}
- name: after ten minutes the young one may go
  files: [../../clusters/min_run_time.yaml]
  now: "2026-01-15T12:10:00Z"
  expect:
  - {pod: urgent, node: a, evicts: [young]}
