upgrade:
  description: During an upgrade pods prefer upgraded nodes, so that they move only once.
  weight: 5
  params:
    min_version: 1.35.0

  variables:
  # Without a vendor's suffix, by which v1.35.0-gke.1 would sort before 1.35.0.
  - name: version
    expression: node.status.nodeInfo.kubeletVersion.find('[0-9]+[.][0-9]+[.][0-9]+')

  score: >-
    isSemver(variables.version) && !semver(variables.version).isLessThan(semver(params.min_version, true)) ? 100 : 0

# A policy of its own, because creation times make every node a separate case.
upgrade_new_nodes:
  description: Pods prefer nodes that were created after a rollout began.
  weight: 5
  params:
    since: "" # such as "2026-01-15T00:00:00Z"

  applies: params.since != ''

  score: >-
    has(node.metadata.creationTimestamp) && timestamp(node.metadata.creationTimestamp) >= timestamp(params.since) ? 100 : 0
