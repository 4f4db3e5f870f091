cel_other_teams:
  description: Prefer nodes with few pods of other teams.
  normalize: range
  variables:
  - {name: others, expression: "neighbors.filter(n, n.labels.team != pod.metadata.labels.team)"}
  - {name: sizes, expression: "variables.others.map(n, n.requests.cpu)"}
  score: 0 - size(variables.others) * 1000 - variables.sizes.sum()
