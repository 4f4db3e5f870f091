upgrade_test:
- name: the wanted version, with a vendor's suffix
  input: {node: {status: {nodeInfo: {kubeletVersion: v1.35.0-gke.1}}}}
  expect: {score: 100}
- name: versions compare as numbers
  input: {node: {status: {nodeInfo: {kubeletVersion: v1.9.9}}}}
  expect: {score: 0}
- name: a short min_version
  params: {min_version: v1.34}
  input: {node: {status: {nodeInfo: {kubeletVersion: v1.34.2+k3s1}}}}
  expect: {score: 100}
- name: missing input
  expect: {score: 0}

upgrade_new_nodes_test:
- name: off until a time is set
  expect: {applies: false}
- name: a new node
  params: &since {since: "2026-01-15T00:00:00Z"}
  input: {node: {metadata: {creationTimestamp: "2026-01-15T00:00:00Z"}}}
  expect: {score: 100}
- name: an old node
  params: *since
  input: {node: {metadata: {creationTimestamp: "2026-01-14T23:59:59Z"}}}
  expect: {score: 0}
- name: missing input
  params: *since
  expect: {score: 0}
