cel_dot_product:
  description: Prefer nodes whose free room has the shape of the pod.
  normalize: range
  score: >-
    1e5 * ['cpu', 'memory'].map(r,
      double(allocatable[r] - requested[r]) * double(requests[r]) / (double(allocatable[r]) * double(allocatable[r]))).sum()
