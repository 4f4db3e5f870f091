# What kubectl top nodes shows. metrics-server has no watch, so this is polled.
usage:
  objects: {apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, every: 15s}
  default: {} # so that pods, metrics-server's own among them, are placed while it has yet to answer
