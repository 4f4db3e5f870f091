cel_prefixes:
  description: Nodes with one of 600 prefixes are for small pods.
  deny:
  - when: requests.cpu > 60 && data.prefixes.exists(p, node.metadata.name.startsWith(p))
    message: node(s) were for small pods
