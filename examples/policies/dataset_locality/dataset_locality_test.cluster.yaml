dataset_locality_cluster_test:
- name: a pod follows its data, if any node has it
  files: [../../clusters/dataset_locality.yaml]
  expect:
  - {pod: train, node: both}
  - {pod: transcribe, node: empty}
- name: required data
  files: [../../clusters/dataset_locality.yaml]
  settings: {dataset_locality: {params: {required: true}}}
  expect:
  - {pod: train, node: both}
  - {pod: transcribe, pending: [3 node(s) didn't hold the pod's data sets]}
