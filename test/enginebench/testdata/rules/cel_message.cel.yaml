cel_message:
  description: The reason gives the figures.
  deny:
  - when: requested.cpu + requests.cpu > allocatable.cpu / 4
    messageExpression: "'node(s) had %d of %d millicores in use'.format([requested.cpu, allocatable.cpu])"
