node_load:
  description: Pods avoid nodes whose measured load is high, and trust only fresh figures.
  weight: 3
  preempt: false
  params:
    max_percent: 80
    max_age_seconds: 300
    refuse_stale: false # false keeps pods flowing when Prometheus goes down

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  - name: figure
    expression: data.load[?node.metadata.name].orValue({})
  # A figure from far in the future is no better than an old one.
  - name: fresh
    expression: has(variables.figure.time) && math.abs(now - int(variables.figure.time)) <= params.max_age_seconds

  deny:
  - when: variables.fresh && double(variables.figure.value) > double(params.max_percent)
    message: node(s) were too loaded
  - when: "!variables.fresh && params.refuse_stale"
    message: node(s) had no fresh load figure

  score: "variables.fresh ? math.least(100.0, math.greatest(0.0, 100.0 - double(variables.figure.value))) : 0.0"
