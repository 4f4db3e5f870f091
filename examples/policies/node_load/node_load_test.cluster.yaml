node_load_cluster_test:
- name: fresh figures steer pods, and a node without one earns nothing
  files: [../../clusters/node_load.yaml]
  now: "2026-01-15T12:01:00Z"
  data: &at-noon
    load:
      busy: {value: 93, time: 1768478400}
      calm: {value: 20, time: 1768478400}
  expect:
  - {pod: web, node: calm}
  - {pod: large, pending: [1 node(s) were too loaded]}
- name: a burst stops at each node's limit
  now: "2026-01-15T12:01:00Z"
  data: {load: {a: {value: 10, time: 1768478400}, b: {value: 50, time: 1768478400}}}
  objects:
  - {kind: Node, metadata: {name: a}, status: {allocatable: {cpu: "8"}}}
  - {kind: Node, metadata: {name: b}, status: {allocatable: {cpu: "8"}}}
  - kind: Deployment
    metadata: {name: job}
    spec:
      replicas: 9
      selector: {matchLabels: {app: job}}
      template:
        metadata: {labels: {app: job}}
        spec: {containers: [{name: main, image: app, resources: {requests: {cpu: "1"}}}]}
  expect:
  - {pods: app=job, perNode: {a: 5, b: 2, pending: 2}}
- name: pods are placed while Prometheus has never answered
  files: [../../clusters/node_load.yaml]
  expect:
  - {pod: large, node: busy}
- name: pods keep flowing when every figure is stale
  files: [../../clusters/node_load.yaml]
  now: "2026-01-15T13:00:00Z"
  data: *at-noon
  expect:
  - {pod: large, node: busy}
- name: unless stale figures refuse
  files: [../../clusters/node_load.yaml]
  now: "2026-01-15T13:00:00Z"
  data: *at-noon
  settings: {node_load: {params: {refuse_stale: true}}}
  expect:
  - {pod: web, pending: [3 node(s) had no fresh load figure]}
