node_usage_test:
- name: the fuller of CPU and memory sets the score
  data: {usage: {a: {timestamp: "1970-01-01T01:40:00Z", usage: {cpu: 1000000000n, memory: 512Ki}}}}
  input: &node-a {now: 6000, node: {metadata: {name: a}}, allocatable: {cpu: 4000, memory: 1048576}}
  expect: {deny: [], score: 50}
- name: a node whose CPU is nearly all in use is refused
  data: {usage: {a: {timestamp: "1970-01-01T01:35:00Z", usage: {cpu: 3700m, memory: 1Ki}}}}
  input: *node-a
  expect: {deny: [node(s) were nearly all in use]}
- name: pods that the metrics cannot show yet count by their requests
  data: {usage: {a: {timestamp: "1970-01-01T01:40:00Z", usage: {cpu: "1", memory: "0"}}}}
  input: &warming
    now: 6000
    node: {metadata: {name: a}}
    allocatable: {cpu: 4000, memory: 1024}
    scoring_requests: {cpu: 100, memory: 256}
    recent_starts:
    - {time: 0, requests: {cpu: 100, memory: 256}}
    - {time: 5940, requests: {cpu: 4000, memory: 0}}
    - {time: 5941, requests: {cpu: 100, memory: 256}}
  expect: {deny: [], score: 50}
- name: and keep a pod out that would pass the limit beside them
  data: {usage: {a: {timestamp: "1970-01-01T01:40:00Z", usage: {cpu: "1", memory: "256"}}}}
  input: *warming
  expect: {deny: [node(s) would be nearly all in use with their newest pods]}
- name: stale metrics are ignored
  data: {usage: {a: {timestamp: "1970-01-01T01:34:59Z", usage: {cpu: "4", memory: 1Mi}}}}
  input: *node-a
  expect: {deny: [], score: 0}
- name: a DaemonSet is exempt
  input: {owners: [{kind: DaemonSet}]}
  expect: {applies: false}
- name: missing input
  expect: {deny: [], score: 0}
