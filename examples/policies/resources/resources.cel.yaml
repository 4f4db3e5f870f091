resources:
  description: A pod goes only where its requests fit, and by default prefers the emptiest node.
  order: 50
  preempt: true
  params:
    strategy: LeastAllocated # or MostAllocated, or RequestedToCapacityRatio
    resources: # what the score covers
    - {name: cpu, weight: 1}
    - {name: memory, weight: 1}
    shape: # for RequestedToCapacityRatio: rising utilization from 0 to 100, scores from 0 to 10
    - {utilization: 0, score: 0}
    - {utilization: 100, score: 10}
    ignored_resources: [] # extended resources that need not fit
    ignored_resource_groups: [] # the same, by the part before the slash
  allowed:
    strategy: [LeastAllocated, MostAllocated, RequestedToCapacityRatio]

  variables:
  - name: needed
    expression: >-
      requests.filter(name, requests[name] > 0 &&
        !(name in device_resources && allocatable[?name].orValue(0) == 0) && !(
        name.contains('/') && !name.contains('kubernetes.io/') &&
        (name in params.ignored_resources || name.split('/')[0] in params.ignored_resource_groups)))

  # Any other resource counts only for a pod that asks for it.
  - name: scored
    expression: >-
      params.resources.filter(r,
        r.name in ['cpu', 'memory', 'ephemeral-storage'] || scoring_requests[?r.name].orValue(0) > 0)

  # Looked up in a map, so that a misspelled strategy is an error.
  - name: counts_free
    expression: "{'LeastAllocated': true, 'MostAllocated': false, 'RequestedToCapacityRatio': false}[params.strategy]"
  - name: shaped
    expression: params.strategy == 'RequestedToCapacityRatio'

  # The percentage of each resource that is free, or used, once the pod is placed; -1 if the node has none.
  # Above 2^56, multiplying by 100 could overflow.
  - name: percents
    expression: >-
      variables.scored.map(r,
        cel.bind(total, allocatable[?r.name].orValue(0), total <= 0 ? -1 :
        cel.bind(room, total - scoring_requested[?r.name].orValue(0),
        cel.bind(request, scoring_requests[?r.name].orValue(0),
        cel.bind(free, request > room ? 0 : room - request,
        cel.bind(part, variables.counts_free ? free : total - free,
          total < 0x100000000000000 ? part * 100 / total : part / (total / 100)))))))

  # The shape is a line through its points, and level beyond them.
  - name: points
    expression: "params.shape.map(p, {'x': int(p.utilization), 'y': 10 * int(p.score)})"
  - name: scores
    expression: >-
      !variables.shaped ? variables.percents :
      variables.scored.transformList(i, r,
        cel.bind(x, variables.percents[i], cel.bind(last, variables.points[size(variables.points) - 1],
          x < 0 ? -1 :
          x <= variables.points[0].x ? variables.points[0].y :
          x > last.x ? last.y :
          variables.points.transformList(j, b, j > 0, cel.bind(a, variables.points[j - 1],
            a.x < x && x <= b.x ? a.y + (b.y - a.y) * (x - a.x) / (b.x - a.x) : 0)).sum())))

  # Under a shape, a resource that scores 0 drops out too.
  - name: weights
    expression: >-
      variables.scored.transformList(i, r,
        variables.scores[i] < (variables.shaped ? 1 : 0) ? 0 : int(r.?weight.orValue(1)))

  # A request of the largest int64 stands for one too large to count, and fits nowhere.
  deny:
  - messageExpression: >-
      variables.needed.map(name,
        requests[name] == 0x7fffffffffffffff ||
        requests[name] > allocatable[?name].orValue(0) - requested[?name].orValue(0),
        name == 'pods' ? 'Too many pods' : 'Insufficient ' + name)

  score: >-
    cel.bind(weight, variables.weights.sum(),
    cel.bind(sum, variables.scored.transformList(i, r, variables.scores[i] * variables.weights[i]).sum(),
      weight == 0 ? 0 : variables.shaped ? int(math.round(double(sum) / double(weight))) : sum / weight))
