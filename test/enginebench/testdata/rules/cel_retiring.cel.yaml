cel_retiring:
  description: A pod must end before its node retires.
  deny:
  - when: >-
      timestamp(node.metadata.annotations['example.com/retire-at']) - timestamp('2030-01-01T00:00:00Z') <
      duration(pod.metadata.annotations['example.com/runtime'])
    message: node(s) retired too soon
