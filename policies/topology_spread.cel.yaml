topology_spread:
  description: Pods spread over zones and hosts as their topologySpreadConstraints ask.
  order: 70
  weight: 2
  normalize: spread
  params:
    # What a pod with no constraints gets, if a Service or a replicating controller selects it.
    # System spreads softly over hosts and zones; List applies default_constraints.
    defaulting_type: System
    default_constraints: []
  allowed:
    defaulting_type: [System, List]
    default_constraints.whenUnsatisfiable: [DoNotSchedule, ScheduleAnyway]
    default_constraints.nodeAffinityPolicy: [Honor, Ignore]
    default_constraints.nodeTaintsPolicy: [Honor, Ignore]

  applies: has(pod.spec.topologySpreadConstraints) || has(spread_selector.matchLabels) || has(spread_selector.matchExpressions)

  variables:
  - name: own
    expression: has(pod.spec.topologySpreadConstraints)
  # Looked up in a map, so that a misspelled type is an error.
  - name: system
    expression: "!variables.own && {'System': true, 'List': false}[params.defaulting_type]"
  - name: constraints
    expression: >-
      variables.own ? dyn(pod.spec.topologySpreadConstraints) :
      variables.system ? dyn([
        {'topologyKey': 'kubernetes.io/hostname', 'maxSkew': 3, 'whenUnsatisfiable': 'ScheduleAnyway'},
        {'topologyKey': 'topology.kubernetes.io/zone', 'maxSkew': 5, 'whenUnsatisfiable': 'ScheduleAnyway'}]) :
      params.default_constraints

  # Each constraint's question is named by its position.
  - name: hard
    expression: variables.constraints.transformList(i, c, c.whenUnsatisfiable == 'DoNotSchedule', i)
  - name: soft
    expression: variables.constraints.transformList(i, c, c.whenUnsatisfiable != 'DoNotSchedule', i)

  # A selector that demands nothing counts no pods. A node takes part only if it has the keys of
  # all constraints of the same kind, except under the system defaults.
  counts: >-
    variables.constraints.transformMapEntry(i, c,
      cel.bind(given, variables.own ? c.?labelSelector.orValue(null) : dyn(spread_selector),
      cel.bind(labels, given == null ? {} : given.?matchLabels.orValue({}),
      cel.bind(expressions, given == null ? [] : given.?matchExpressions.orValue([]) +
          c.?matchLabelKeys.orValue([]).map(key, key in pod.metadata.labels,
            {'key': key, 'operator': 'In', 'values': [pod.metadata.labels[key]]}),
      {string(i): {
        'selector': size(labels) + size(expressions) == 0 ? null : dyn({'matchLabels': labels, 'matchExpressions': expressions}),
        'topology_key': c.topologyKey,
        'node_selector': {'matchExpressions': variables.constraints.map(other,
          !variables.system && other.whenUnsatisfiable == c.whenUnsatisfiable, {'key': other.topologyKey, 'operator': 'Exists'})},
        'honor_node_affinity': c.?nodeAffinityPolicy.orValue('Honor') == 'Honor',
        'honor_taints': c.?nodeTaintsPolicy.orValue('Ignore') == 'Honor'
      }}))))

  # The skew is this domain's count, with the pod, less the smallest, which is 0 while there are
  # fewer than minDomains. The first constraint that fails gives the reason.
  deny:
  - messageExpression: >-
      variables.hard.map(i, cel.bind(c, variables.constraints[i], cel.bind(n, counts[string(i)],
        !n.has_domain ? "node(s) didn't match pod topology spread constraints (missing required label)" :
        n.here + (n.self ? 1 : 0) - (n.domains < c.?minDomains.orValue(1) ? 0 : n.min) > c.maxSkew ?
          "node(s) didn't match pod topology spread constraints" : '')))
      .filter(reason, reason != '').transformList(i, reason, i == 0, reason)

  # Fewer pods give a lower raw score, which normalising turns into a higher one.
  # A pod counts for more where there are more domains to choose from.
  # A node that lacks a key has no score, except under the system defaults, where such nodes are one more domain.
  score: >-
    size(variables.soft) == 0 || !variables.system && variables.soft.exists(i, !counts[string(i)].has_domain) ? null :
    math.round(variables.soft.map(i, cel.bind(c, variables.constraints[i], cel.bind(n, counts[string(i)],
      !n.has_domain ? 0.0 : double(c.maxSkew - 1) + (c.topologyKey == 'kubernetes.io/hostname' ?
        double(n.on_node) * math.log(double(n.feasible_nodes + 2)) :
        double(n.here) * math.log(double(n.feasible_domains + (variables.system && n.feasible_keyless > 0 ? 1 : 0) + 2)))))).sum())
