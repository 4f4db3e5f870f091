node_usage:
  description: Pods avoid nodes whose CPU or memory is nearly all in use, as metrics-server measures it.
  weight: 3
  preempt: false
  params:
    max_percent: 90
    max_age_seconds: 300

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  - name: metrics
    expression: data.usage[?node.metadata.name].orValue({})
  - name: known
    expression: >-
      has(variables.metrics.timestamp) && allocatable.cpu > 0 && allocatable.memory > 0 &&
      math.abs(now - int(timestamp(variables.metrics.timestamp))) <= params.max_age_seconds
  # allocatable.cpu is in millicores.
  - name: percent
    expression: >-
      100.0 * math.greatest(
        quantity(variables.metrics.usage.cpu).asApproximateFloat() * 1000.0 / double(allocatable.cpu),
        quantity(variables.metrics.usage.memory).asApproximateFloat() / double(allocatable.memory))

  deny:
  - when: variables.known && variables.percent > double(params.max_percent)
    message: node(s) were nearly all in use

  score: "variables.known ? math.greatest(0.0, 100.0 - variables.percent) : 0.0"
