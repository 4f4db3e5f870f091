maintenance_drain_cluster_test:
- name: pods leave the rack before its window
  files: [../../clusters/maintenance_drain.yaml]
  moves: true
  now: "2026-01-15T11:30:00Z"
  expect:
  - {pods: app=web, perNode: {b1: 2}}
- name: and no sooner
  files: [../../clusters/maintenance_drain.yaml]
  moves: true
  now: "2026-01-15T10:30:00Z"
  expect:
  - {pods: app=web, perNode: {a1: 2}}
