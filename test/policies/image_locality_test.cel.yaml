image_locality_test:
- name: an image counts by the share of nodes that hold it
  input:
    cluster_nodes: 2
    images: [{name: 'app:1', nodes: 1}]
    node_images: {'app:1': 524288000}
  expect: {applies: true, score: 23}
- name: the node lacks the image
  input:
    cluster_nodes: 2
    images: [{name: 'app:1', nodes: 1}]
    node_images: {'app:2': 524288000}
  expect: {score: 0}
- name: a small image scores nothing
  input:
    cluster_nodes: 1
    images: [{name: 'app:1', nodes: 1}]
    node_images: {'app:1': 24117248}
  expect: {score: 0}
- name: each container raises the ceiling
  input:
    cluster_nodes: 1
    images: [{name: 'app:1', nodes: 1}, {name: 'proxy:1', nodes: 0}]
    node_images: {'app:1': 1048576000}
  expect: {score: 49}
- name: huge images score 100
  input:
    cluster_nodes: 1
    images: [{name: 'app:1', nodes: 1}, {name: 'app:1', nodes: 1}]
    node_images: {'app:1': 9223372036854775807}
  expect: {score: 100}
- name: no node holds any image
  input: {images: [{name: 'app:1'}]}
  expect: {score: 0}
- name: missing input
  expect: {applies: false, score: null}
