cel_conflict_pair:
  description: Apps that are listed as a pair do not share a node.
  deny:
  - when: "neighbors.exists(n, {'a': pod.metadata.labels.app, 'b': n.labels.app} in data.conflicts)"
    message: node(s) ran a conflicting app
