cel_quantities:
  description: A node has 2G more bandwidth free than the pod asks for.
  deny:
  - when: >-
      quantity(node.metadata.annotations['example.com/free-bandwidth'])
        .isLessThan(quantity(pod.metadata.annotations['example.com/bandwidth']).add(quantity('2G')))
    message: node(s) had too little bandwidth
