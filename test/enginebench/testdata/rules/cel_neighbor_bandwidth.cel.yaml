cel_neighbor_bandwidth:
  description: The pods on a node ask for at most four times the bandwidth that it has.
  deny:
  - when: >-
      quantity(pod.metadata.annotations['example.com/bandwidth']).asInteger() * (size(neighbors) + 1) >
      4 * quantity(node.metadata.annotations['example.com/free-bandwidth']).asInteger()
    message: node(s) had too little bandwidth
