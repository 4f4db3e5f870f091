night_batch_cluster_test:
- name: by day only the batch pod waits
  files: [../../clusters/night_batch.yaml]
  now: "2026-01-15T21:59:00+01:00"
  expect:
  - {pod: report, pending: [closed to batch pods]}
  - {pod: web, node: a}
- name: at night it runs
  files: [../../clusters/night_batch.yaml]
  now: "2026-01-15T22:00:00+01:00"
  expect:
  - {pod: report, node: a}
