hot_node_test:
- name: a hot node loses its pods
  input: &node {now: 60, node: {metadata: {name: a}}, allocatable: {cpu: 10000}}
  data: {usage: {a: {timestamp: "1970-01-01T00:01:00Z", usage: {cpu: 9500m}}}}
  expect: {deny: [node(s) were warm], move: [the node's CPU is nearly all in use]}
- name: a warm one only takes no more
  input: *node
  data: {usage: {a: {timestamp: "1970-01-01T00:01:00Z", usage: {cpu: "8"}}}}
  expect: {deny: [node(s) were warm], move: []}
- name: stale metrics move nothing
  input: *node
  data: {usage: {a: {timestamp: "1970-01-01T01:00:00Z", usage: {cpu: 9500m}}}}
  expect: {deny: [], move: []}
