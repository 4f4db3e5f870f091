# Each node's CPU use in percent, from node-exporter. The label named by key must hold the node's name.
load:
  prometheus:
    query: 100 * (1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[2m])))
    key: node
    every: 15s
