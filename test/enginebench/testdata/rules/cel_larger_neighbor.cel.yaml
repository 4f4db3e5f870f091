cel_larger_neighbor:
  description: Prefer nodes with few pods that are larger than this one.
  normalize: range
  score: 0 - size(neighbors.filter(n, n.requests.cpu > requests.cpu))
