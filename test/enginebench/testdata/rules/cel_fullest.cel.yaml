cel_fullest:
  description: Prefer nodes whose fullest resource is least full.
  normalize: range
  score: >-
    100.0 - 100.0 * allocatable.filter(r, allocatable[r] > 0)
      .map(r, double(requested[?r].orValue(0) + requests[?r].orValue(0)) / double(allocatable[r])).max()
