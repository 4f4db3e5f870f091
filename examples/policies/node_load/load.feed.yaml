# Each node's CPU use in percent, from node-exporter. The node's name is taken from the label node or, where a series
# has none, as under kube-prometheus, from instance.
load:
  prometheus:
    query: >-
      100 * (1 - avg by (node) (
        rate(node_cpu_seconds_total{mode="idle", node!=""}[2m]) or
        label_replace(rate(node_cpu_seconds_total{mode="idle", node=""}[2m]), "node", "$1", "instance", "([^:]+).*")))
    key: node
    every: 15s
  default: {} # so that pods, Prometheus's own among them, are placed while it has yet to answer
