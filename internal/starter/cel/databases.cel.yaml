# yaml-language-server: $schema=./cel.jsonschema
databases:
  description: Databases stay off spot nodes, and prefer fast disks.
  weight: 2

  # Other pods skip this policy. A rule for all pods should skip DaemonSets', which have no other node to go to:
  #   applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"
  applies: pod.metadata.labels[?'tier'].orValue('') == 'db'

  # Any reason refuses the node, and shows in a pending pod's message.
  deny:
  - when: node.metadata.labels[?'pool'].orValue('') == 'spot'
    message: node(s) were spot nodes

  # From 0 to 100. The node with the highest weighted sum over all policies wins.
  score: "node.metadata.labels[?'disk'].orValue('') == 'ssd' ? 100 : 0"
