cel_team:
  description: No team holds more than a fifth of a node's CPU, less its reserve.
  deny:
  - when: >-
      5 * (neighbors.filter(n, n.labels[?'team'] == pod.metadata.labels[?'team']).map(n, n.requests.cpu).sum() + requests.cpu) >
      allocatable.cpu - int(node.metadata.labels['example.com/reserved-millicores'])
    message: node(s) had enough of this team
