resources_test:
- name: an exact fit passes
  input:
    requests: {cpu: 3000, pods: 1}
    allocatable: {cpu: 4000, pods: 2}
    requested: {cpu: 1000, pods: 1}
  expect: {deny: []}
- name: every shortage is named
  input:
    requests: {cpu: 3001, pods: 2}
    allocatable: {cpu: 4000, pods: 2}
    requested: {cpu: 1000, pods: 1}
  expect: {deny: [Insufficient cpu, Too many pods]}
- name: the score is the mean of what stays free
  input:
    scoring_requests: {cpu: 1000, memory: 2000}
    allocatable: {cpu: 4000, memory: 8000}
    scoring_requested: {cpu: 1000}
  expect: {score: 62}
- name: missing input
  expect: {deny: [], score: 0}
