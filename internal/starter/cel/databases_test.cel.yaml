# yaml-language-server: $schema=./table-cases.jsonschema
databases_test:
- name: skips other pods
  input: {pod: {metadata: {labels: {tier: web}}}}
  expect: {applies: false}
- name: refuses a spot node
  input:
    pod: {metadata: {labels: {tier: db}}}
    node: {metadata: {labels: {pool: spot}}}
  expect: {deny: [node(s) were spot nodes]}
- name: prefers an SSD
  input:
    pod: {metadata: {labels: {tier: db}}}
    node: {metadata: {labels: {disk: ssd}}}
  expect: {deny: [], score: 100}
