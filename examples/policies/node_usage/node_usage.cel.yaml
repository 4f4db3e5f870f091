node_usage:
  description: Pods avoid nodes whose CPU or memory is nearly all in use, as metrics-server measures it.
  weight: 3
  preempt: false
  params:
    max_percent: 90
    max_age_seconds: 300
    warm_up_seconds: 60 # until the metrics show a new pod in full

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  - name: metrics
    expression: data.usage[?node.metadata.name].orValue({})
  - name: known
    expression: >-
      has(variables.metrics.timestamp) && allocatable.cpu > 0 && allocatable.memory > 0 &&
      math.abs(now - int(timestamp(variables.metrics.timestamp))) <= params.max_age_seconds
  # The pods that the metrics do not show yet. Without them, a burst would all go to the idlest node.
  - name: unmeasured
    expression: >-
      recent_starts.filter(s,
        s.time == 0 || s.time > int(timestamp(variables.metrics.timestamp)) - int(params.warm_up_seconds))
  # In millicores and bytes, as allocatable is.
  - name: used_cpu
    expression: quantity(variables.metrics.usage.cpu).asApproximateFloat() * 1000.0
  - name: used_memory
    expression: quantity(variables.metrics.usage.memory).asApproximateFloat()
  - name: cpu
    expression: variables.used_cpu + double(variables.unmeasured.map(s, s.requests.cpu).sum())
  - name: memory
    expression: variables.used_memory + double(variables.unmeasured.map(s, s.requests.memory).sum())
  - name: limit
    expression: double(params.max_percent) / 100.0

  deny:
  - when: >-
      variables.known && (variables.used_cpu > variables.limit * double(allocatable.cpu) ||
        variables.used_memory > variables.limit * double(allocatable.memory))
    message: node(s) were nearly all in use
  # A node's first new pod goes by the metrics alone, so that no pod is too large for an idle node.
  - when: >-
      variables.known && size(variables.unmeasured) > 0 &&
      (variables.cpu + double(scoring_requests.cpu) > variables.limit * double(allocatable.cpu) ||
        variables.memory + double(scoring_requests.memory) > variables.limit * double(allocatable.memory))
    message: node(s) would be nearly all in use with their newest pods

  score: >-
    !variables.known ? 0.0 : math.greatest(0.0, 100.0 - 100.0 * math.greatest(
      variables.cpu / double(allocatable.cpu), variables.memory / double(allocatable.memory)))
