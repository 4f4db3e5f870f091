resources_cluster_test:
- name: the emptiest node wins, and requests must fit
  files: [../../clusters/resources.yaml]
  expect:
  - {pod: web, node: large}
  - {pod: huge, pending: [2 Insufficient cpu]}
- name: MostAllocated packs
  files: [../../clusters/resources.yaml]
  settings: {resources: {params: {strategy: MostAllocated}}}
  expect:
  - {pod: web, node: small}
