# yaml-language-server: $schema=./cluster-cases.jsonschema
# Objects in, placements out, with the shipped policies in force too.
databases_cluster_test:
- name: a database takes the SSD that is not on a spot node
  objects:
  - {kind: Node, metadata: {name: spot, labels: {pool: spot, disk: ssd}}}
  - {kind: Node, metadata: {name: slow}}
  - {kind: Node, metadata: {name: fast, labels: {disk: ssd}}}
  - {kind: Pod, metadata: {name: db, labels: {tier: db}}}
  expect:
  - {pod: db, node: fast}

- name: with only spot nodes a database waits, and other pods do not
  objects:
  - {kind: Node, metadata: {name: spot, labels: {pool: spot}}}
  - {kind: Pod, metadata: {name: db, labels: {tier: db}}}
  - {kind: Pod, metadata: {name: web}}
  expect:
  - {pod: db, pending: [node(s) were spot nodes]}
  - {pod: web, node: spot}
