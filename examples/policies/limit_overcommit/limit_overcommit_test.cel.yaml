limit_overcommit_test:
- name: limits may reach the cap
  input: {limits: {cpu: 1000, memory: 25}, requested_limits: {cpu: 7000, memory: 100}, allocatable: {cpu: 4000, memory: 100}}
  expect: {deny: []}
- name: each resource over the cap is named
  input: {limits: {cpu: 1001, memory: 26}, requested_limits: {cpu: 7000, memory: 100}, allocatable: {cpu: 4000, memory: 100}}
  expect: {deny: [node(s) would overcommit cpu limits, node(s) would overcommit memory limits]}
- name: a pod without limits passes a node over the cap
  input: {requested_limits: {cpu: 9000}, allocatable: {cpu: 4000}}
  expect: {deny: []}
- name: a huge limit
  input: {limits: {memory: 9223372036854775807}, requested_limits: {memory: 1}, allocatable: {memory: 100}}
  expect: {deny: [node(s) would overcommit memory limits]}
- name: a DaemonSet is exempt
  input: {owners: [{kind: DaemonSet}]}
  expect: {applies: false}
- name: missing input
  expect: {deny: []}
