least_work_lost_test:
- name: the cost is in CPU seconds
  input: {now: 6000, victim: {start_time: 5000, requests: {cpu: 2000}}}
  expect: {eviction_cost: 2000}
- name: a checkpoint saves the work before it
  input: {now: 6000, victim: {start_time: 5000, requests: {cpu: 2000}, annotations: {example.com/last-checkpoint: "5900"}}}
  expect: {eviction_cost: 200}
- name: an unreadable checkpoint saves none
  input: {now: 6000, victim: {start_time: 5000, requests: {cpu: 2000}, annotations: {example.com/last-checkpoint: soon}}}
  expect: {eviction_cost: 2000}
- name: a pod that has not started costs nothing
  input: {now: 6000, victim: {requests: {cpu: 2000}}}
  expect: {eviction_cost: 0}
- name: missing input
  expect: {eviction_cost: 0}
