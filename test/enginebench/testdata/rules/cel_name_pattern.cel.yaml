cel_name_pattern:
  description: No pod joins one whose name extends its own.
  deny:
  - when: neighbors.exists(n, n.name.matches('^' + pod.metadata.labels.app + '-'))
    message: node(s) ran a relative
