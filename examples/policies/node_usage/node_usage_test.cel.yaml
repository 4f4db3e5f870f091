node_usage_test:
- name: the fuller of CPU and memory sets the score
  data: {usage: {a: {timestamp: "1970-01-01T01:40:00Z", usage: {cpu: 1000000000n, memory: 512Ki}}}}
  input: &node-a {now: 6000, node: {metadata: {name: a}}, allocatable: {cpu: 4000, memory: 1048576}}
  expect: {deny: [], score: 50}
- name: a node whose CPU is nearly all in use is refused
  data: {usage: {a: {timestamp: "1970-01-01T01:35:00Z", usage: {cpu: 3700m, memory: 1Ki}}}}
  input: *node-a
  expect: {deny: [node(s) were nearly all in use]}
- name: stale metrics are ignored
  data: {usage: {a: {timestamp: "1970-01-01T01:34:59Z", usage: {cpu: "4", memory: 1Mi}}}}
  input: *node-a
  expect: {deny: [], score: 0}
- name: a DaemonSet is exempt
  input: {owners: [{kind: DaemonSet}]}
  expect: {applies: false}
- name: missing input
  expect: {deny: [], score: 0}
