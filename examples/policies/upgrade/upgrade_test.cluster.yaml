upgrade_cluster_test:
- name: pods go to the new kubelet
  files: [../../clusters/upgrade.yaml]
  expect:
  - {pods: app=web, perNode: {upgraded: 3}}
- name: or to new nodes
  files: [../../clusters/upgrade.yaml]
  settings: {upgrade: {mode: disabled}, upgrade_new_nodes: {params: {since: "2026-01-15T00:00:00Z"}}}
  expect:
  - {pods: app=web, perNode: {replaced: 3}}
