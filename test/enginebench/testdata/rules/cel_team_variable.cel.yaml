cel_team_variable:
  description: No team holds more than a twentieth of a node's CPU.
  variables:
  - {name: mates, expression: "neighbors.filter(n, n.labels[?'team'].orValue('') == pod.metadata.labels.team)"}
  deny:
  - when: 20 * variables.mates.map(n, n.requests.cpu).sum() + requests.cpu > allocatable.cpu
    message: node(s) had too much of this team
