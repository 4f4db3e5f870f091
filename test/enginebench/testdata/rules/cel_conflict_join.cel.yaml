cel_conflict_join:
  description: Apps that are listed as a pair do not share a node.
  deny:
  - when: data.conflicts.exists(c, c.a == pod.metadata.labels.app && neighbors.exists(n, n.labels.app == c.b))
    message: node(s) ran a conflicting app
