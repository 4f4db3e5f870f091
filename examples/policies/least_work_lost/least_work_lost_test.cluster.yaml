least_work_lost_cluster_test:
- name: the pod with a fresh checkpoint goes, though the other is younger
  files: [../../clusters/least_work_lost.yaml]
  now: "2026-01-15T12:00:00Z"
  expect:
  - {pod: urgent, node: a, evicts: [checkpointed]}
