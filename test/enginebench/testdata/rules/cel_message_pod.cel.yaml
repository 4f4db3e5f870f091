cel_message_pod:
  description: The reason gives the figures of the pod and the node.
  deny:
  - when: requested.cpu + requests.cpu > allocatable.cpu / 4
    messageExpression: "'node(s) lacked ' + string(requested.cpu + requests.cpu - allocatable.cpu / 4) + ' millicores'"
