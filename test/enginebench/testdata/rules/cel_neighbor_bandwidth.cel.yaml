cel_neighbor_bandwidth:
  description: The pods on a node ask for no more bandwidth than it has.
  deny:
  - when: >-
      quantity(pod.metadata.annotations['example.com/bandwidth']).asInteger() * (size(neighbors) + 1) >
      quantity(node.metadata.annotations['example.com/free-bandwidth']).asInteger()
    message: node(s) had too little bandwidth
