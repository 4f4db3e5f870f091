maintenance_window_cluster_test:
- name: pods stay off the rack during its window
  files: [../../clusters/maintenance_window.yaml]
  now: "2026-01-15T12:30:00Z"
  expect:
  - {pod: web, node: b1}
  - {pod: pinned, pending: [1 node(s) were in maintenance window firmware]}
- name: and return after it
  files: [../../clusters/maintenance_window.yaml]
  now: "2026-01-15T14:00:00Z"
  expect:
  - {pod: pinned, node: a1}
