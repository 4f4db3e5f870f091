tightest_rack_test:
- name: a marked Job is a gang within one rack
  input: {owners: [{kind: Job, name: train, replicas: 8, annotations: {example.com/one-rack: "true"}}]}
  expect: {gang: {name: train, min: 8, within: example.com/rack}}
- name: another Job is not
  input: {owners: [{kind: Job, name: train, replicas: 8}]}
  expect: {applies: false}
- name: missing input
  expect: {applies: false}
