cel_deadline:
  description: A pod must end an hour before its node retires.
  normalize: range
  score: >-
    (timestamp(node.metadata.annotations['example.com/retire-at']) -
      duration(pod.metadata.annotations['example.com/runtime']) - timestamp('2030-01-01T00:00:00Z')).getMinutes()
