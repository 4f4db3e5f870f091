hot_node:
  description: Pods leave nodes whose CPU is nearly all in use, for nodes that are far from that.
  preempt: false
  params:
    warm_percent: 75
    hot_percent: 90
    max_age_seconds: 300

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  - name: metrics
    expression: data.usage[?node.metadata.name].orValue({})
  - name: known
    expression: >-
      has(variables.metrics.timestamp) && allocatable.cpu > 0 &&
      math.abs(now - int(timestamp(variables.metrics.timestamp))) <= params.max_age_seconds
  - name: percent
    expression: 100.0 * quantity(variables.metrics.usage.cpu).asApproximateFloat() * 1000.0 / double(allocatable.cpu)

  deny:
  - when: variables.known && variables.percent > double(params.warm_percent)
    message: node(s) were warm

  move:
  - when: variables.known && variables.percent > double(params.hot_percent)
    message: the node's CPU is nearly all in use
