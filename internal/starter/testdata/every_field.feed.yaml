windows:
  objects: {apiVersion: ops.example.com/v1, kind: Window, namespace: ops, selector: team=ml, every: 1m}
load:
  prometheus: {query: "avg by (node) (node_cpu_busy)", key: node, every: 30s}
  default: {}
