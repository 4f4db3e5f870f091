consolidate_test:
- name: a node with little of everything in use is vacated
  input:
    allocatable: {cpu: 10000, memory: 100}
    requested: {cpu: 4000, memory: 20}
    requests: {cpu: 1000, memory: 0}
  expect: {vacate: [the node is little used], score: 50}
- name: half of one resource keeps it
  input: {allocatable: {cpu: 10000, memory: 100, nvidia.com/gpu: 2}, requested: {cpu: 1000, memory: 1, nvidia.com/gpu: 1}}
  expect: {vacate: []}
- name: a lower threshold
  params: {below_percent: 30}
  input: {allocatable: {cpu: 10000, memory: 100}, requested: {cpu: 4000, memory: 20}}
  expect: {vacate: []}
