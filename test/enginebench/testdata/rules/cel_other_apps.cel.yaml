cel_other_apps:
  description: Prefer nodes with many other apps.
  normalize: range
  score: size(neighbors.map(n, n.labels.app).filter(app, app != pod.metadata.labels.app).distinct())
