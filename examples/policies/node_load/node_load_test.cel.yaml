node_load_test:
- name: a node at the limit passes, and scores what is idle
  data: {load: {a: {value: 80, time: 6000}}}
  input: &node-a {now: 6000, node: {metadata: {name: a}}}
  expect: {deny: [], score: 20}
- name: a loaded node is refused for as long as the figure is fresh
  data: {load: {a: {value: 80.5, time: 5700}}}
  input: *node-a
  expect: {deny: [node(s) were too loaded]}
- name: pods that the figure cannot show yet count by their requests
  data: {load: {a: {value: 20, time: 6000}}}
  input: &warming
    now: 6000
    node: {metadata: {name: a}}
    allocatable: {cpu: 10000}
    scoring_requests: {cpu: 3000}
    recent_starts:
    - {time: 0, requests: {cpu: 1000}}
    - {time: 5880, requests: {cpu: 4000}}
    - {time: 5881, requests: {cpu: 2000}}
  expect: {deny: [], score: 50}
- name: and keep a pod out that would pass the limit beside them
  data: {load: {a: {value: 21, time: 6000}}}
  input: *warming
  expect: {deny: [node(s) would be too loaded with their newest pods]}
- name: a stale figure is ignored
  data: {load: {a: {value: 99, time: 5699}}}
  input: *node-a
  expect: {deny: [], score: 0}
- name: so is one from the future
  data: {load: {a: {value: 99, time: 6000000}}}
  input: *node-a
  expect: {deny: [], score: 0}
- name: a node with no figure may be refused
  params: {refuse_stale: true}
  data: {load: {b: {value: 1, time: 6000}}}
  input: *node-a
  expect: {deny: [node(s) had no fresh load figure]}
- name: a DaemonSet is exempt
  input: {owners: [{kind: DaemonSet}]}
  expect: {applies: false}
- name: missing input
  expect: {deny: [], score: 0}
