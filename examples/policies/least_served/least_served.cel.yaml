least_served:
  description: Of pods of one priority, those of the team that uses least go first.
  params:
    resource: cpu
    weights: {} # such as {search: 2}, for a team that is due twice the others' share

  # The label is spelled out, so that pods which differ only in other labels share one evaluation.
  applies: "'team' in pod.metadata.labels"

  variables:
  - name: team
    expression: pod.metadata.labels.team
  - name: weight
    expression: "variables.team in params.weights ? params.weights[variables.team] : 1"

  counts:
    team: "{'selector': {'team': variables.team}, 'namespace_selector': {}, 'sum': params.resource}"

  # The highest rank goes first. The factor keeps small counts apart once they are divided.
  queue_rank: -100.0 * double(counts.team.total) / double(variables.weight)
