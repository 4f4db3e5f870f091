node_load:
  description: Pods avoid nodes whose measured load is high, and trust only fresh figures.
  weight: 3
  preempt: false
  params:
    max_percent: 80
    max_age_seconds: 300
    warm_up_seconds: 120 # until a figure shows a new pod in full; the range of the query
    refuse_stale: false # false keeps pods flowing when Prometheus goes down

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  - name: figure
    expression: data.load[?node.metadata.name].orValue({})
  # A figure from far in the future is no better than an old one.
  - name: fresh
    expression: has(variables.figure.time) && math.abs(now - int(variables.figure.time)) <= params.max_age_seconds
  # The millicores that the figure does not show yet. Without them, a burst would all go to the idlest node.
  - name: unmeasured
    expression: >-
      recent_starts.map(s, s.time == 0 || s.time > int(variables.figure.time) - int(params.warm_up_seconds),
        s.requests.cpu).sum()
  - name: one_percent
    expression: double(math.greatest(allocatable[?'cpu'].orValue(0), 1)) / 100.0
  - name: percent
    expression: double(variables.figure.value) + double(variables.unmeasured) / variables.one_percent
  # The millicores that one more pod may ask for. A node's first new pod goes by the figure alone, so that no pod is
  # too large for an idle node.
  - name: room
    expression: >-
      variables.unmeasured == 0 ? 9223372036854775807 :
        int((double(params.max_percent) - variables.percent) * variables.one_percent)

  deny:
  - when: variables.fresh && double(variables.figure.value) > double(params.max_percent)
    message: node(s) were too loaded
  - when: variables.fresh && scoring_requests[?'cpu'].orValue(0) > variables.room
    message: node(s) would be too loaded with their newest pods
  - when: "!variables.fresh && params.refuse_stale"
    message: node(s) had no fresh load figure

  score: "variables.fresh ? math.least(100.0, math.greatest(0.0, 100.0 - variables.percent)) : 0.0"
