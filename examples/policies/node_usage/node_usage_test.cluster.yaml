node_usage_cluster_test:
- name: a pod avoids the node whose memory is in use
  files: [../../clusters/node_usage.yaml]
  now: "2026-01-15T12:01:00Z"
  expect:
  - {pod: web, node: calm}
- name: an hour later the metrics are stale, and requests decide
  files: [../../clusters/node_usage.yaml]
  now: "2026-01-15T13:00:00Z"
  expect:
  - {pod: web, node: busy}
