cel_team_memory:
  description: No team holds over half of a node's memory.
  variables:
  - {name: mates, expression: "neighbors.filter(n, has(n.labels.team) && n.labels.team == pod.metadata.labels.team && n.labels.app != pod.metadata.labels.app)"}
  deny:
  - when: 2 * (variables.mates.map(n, n.requests.memory).sum() + requests.memory) > allocatable.memory
    message: node(s) had too much of this team
