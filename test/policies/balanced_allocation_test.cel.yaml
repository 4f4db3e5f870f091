balanced_allocation_test:
- name: two resources score by half their gap
  input:
    requests: {cpu: 1000, memory: 1073741824}
    allocatable: {cpu: 4000, memory: 8589934592}
  expect: {applies: true, score: 93}
- name: the pod evens out the node
  input:
    requests: {cpu: 100, memory: 400}
    allocatable: {cpu: 1000, memory: 1000}
    requested: {cpu: 400, memory: 100}
  expect: {score: 100}
- name: a share stops at 1
  input: {requests: {cpu: 3000}, allocatable: {cpu: 1000, memory: 1000}}
  expect: {score: 50}
- name: skips a pod that requests none of the resources
  input: {requests: {cpu: 0, memory: 0, pods: 1}, allocatable: {cpu: 1000, memory: 1000}}
  expect: {applies: false, score: null}
- name: missing input
  expect: {applies: false}
- name: one resource is always balanced
  input: {requests: {cpu: 500, memory: 1}, allocatable: {cpu: 1000}}
  expect: {score: 100}
- name: a node that reports nothing
  input: {requests: {cpu: 500}}
  expect: {score: 100}
- name: three resources score by their standard deviation
  params: &three {resources: [cpu, example.com/gpu, memory]}
  input:
    requests: {cpu: 200, memory: 400, example.com/gpu: 9}
    allocatable: {cpu: 1000, memory: 1000, example.com/gpu: 10}
  expect: {score: 70}
- name: an extended resource drops out when not requested
  params: *three
  input:
    requests: {cpu: 250, memory: 500}
    allocatable: {cpu: 1000, memory: 1000, example.com/gpu: 10}
  expect: {score: 87}
- name: a resource that the node lacks drops out
  params: *three
  input:
    requests: {cpu: 250, memory: 500, example.com/gpu: 1}
    allocatable: {cpu: 1000, memory: 1000}
  expect: {score: 87}
- name: saturated amounts do not overflow
  input:
    requests: {cpu: 500, memory: &max 9223372036854775807}
    allocatable: {cpu: 1000, memory: *max}
    requested: {memory: *max}
  expect: {score: 75}
- name: 1.35 scores the balance that the pod leaves
  input:
    kubernetes_version: {major: 1, minor: 35}
    requests: {cpu: 200}
    allocatable: {cpu: 1000, memory: 1000}
    requested: {cpu: 400, memory: 400}
  expect: {score: 90}
- name: from 1.36 a pod that unbalances the node scores under 75
  input:
    kubernetes_version: &newer {major: 1, minor: 36}
    requests: {cpu: 200}
    allocatable: {cpu: 1000, memory: 1000}
    requested: {cpu: 400, memory: 400}
  expect: {score: 70}
- name: from 1.36 a pod that evens out the node scores over 75
  input:
    kubernetes_version: *newer
    requests: {cpu: 200}
    allocatable: {cpu: 1000, memory: 1000}
    requested: {cpu: 100, memory: 700}
  expect: {score: 80}
- name: from 1.36 a node that reports nothing scores 75
  input: {kubernetes_version: *newer, requests: {cpu: 500}}
  expect: {score: 75}
- name: from 1.36 a share before the pod stops at 1 too
  input:
    kubernetes_version: *newer
    requests: {memory: 1000}
    allocatable: {cpu: 1000, memory: 1000}
    requested: {cpu: 3000}
  expect: {score: 100}
