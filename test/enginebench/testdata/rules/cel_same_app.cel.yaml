cel_same_app:
  description: One pod of an app on a node.
  deny:
  - when: neighbors.exists(n, n.labels[?'app'].orValue('') == pod.metadata.labels.app)
    message: node(s) ran this app
