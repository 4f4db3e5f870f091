cel_shared_labels:
  description: Prefer nodes whose pods share labels with this one.
  normalize: range
  score: neighbors.map(n, size(pod.metadata.labels.filter(k, k in n.labels && n.labels[k] == pod.metadata.labels[k]))).sum()
