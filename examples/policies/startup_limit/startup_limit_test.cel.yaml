startup_limit_test:
- name: pods that are placed or not yet Ready count
  input: {now: 6000, neighbors: [{start_time: 0}, {start_time: 6000}, {start_time: 5401}]}
  expect: {deny: [node(s) were starting too many pods]}
- name: a Ready pod does not
  input: {now: 6000, neighbors: [{start_time: 0}, {start_time: 6000}, {start_time: 6000, ready: true}]}
  expect: {deny: []}
- name: nor does one that has tried for too long
  input: {now: 6000, neighbors: [{start_time: 0}, {start_time: 6000}, {start_time: 5400}]}
  expect: {deny: []}
- name: a DaemonSet is exempt
  input: {owners: [{kind: DaemonSet}]}
  expect: {applies: false}
- name: missing input
  expect: {deny: []}
