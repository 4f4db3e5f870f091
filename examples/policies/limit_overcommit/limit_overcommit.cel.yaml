limit_overcommit:
  description: The limits of a node's pods add up to at most a multiple of what the node offers.
  preempt: true
  params:
    max_percent: {cpu: 200, memory: 125}

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  # Doubles, so that a huge limit cannot overflow.
  deny:
  - messageExpression: >-
      params.max_percent.map(name,
        limits[?name].orValue(0) > 0 &&
        100.0 * (double(requested_limits[?name].orValue(0)) + double(limits[name])) >
          double(params.max_percent[name]) * double(allocatable[?name].orValue(0)),
        'node(s) would overcommit ' + name + ' limits')
