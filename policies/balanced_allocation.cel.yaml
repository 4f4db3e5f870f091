balanced_allocation:
  description: A pod prefers the node whose resources it leaves most evenly used.
  params:
    resources: [cpu, memory]

  applies: params.resources.exists(name, requests[?name].orValue(0) > 0)

  variables:
  # Any other resource counts only for a pod that asks for it.
  - name: names
    expression: >-
      params.resources.filter(name,
        name in ['cpu', 'memory', 'ephemeral-storage'] || requests[?name].orValue(0) > 0)

  # A resource that the node lacks drops out.
  - name: offered
    expression: variables.names.map(name, allocatable[?name].orValue(0) > 0)
  - name: count
    expression: "variables.names.transformList(i, name, variables.offered[i] ? 1.0 : 0.0).sum()"

  # The share of each resource that is used once the pod is placed.
  - name: shares
    expression: >-
      variables.names.transformList(i, name, !variables.offered[i] ? 0.0 :
        cel.bind(used, requested[?name].orValue(0), cel.bind(request, requests[?name].orValue(0),
          request > allocatable[name] - used ? 1.0 : double(used + request) / double(allocatable[name]))))

  # The standard deviation of the shares. For two it is half the gap, which rounds differently from the root.
  - name: deviation
    expression: >-
      variables.count < 2.0 ? 0.0 :
      variables.count == 2.0 ?
        (variables.shares.max() -
          variables.names.transformList(i, name, variables.offered[i] ? variables.shares[i] : 1.0).min()) / 2.0 :
      cel.bind(mean, variables.shares.sum() / variables.count,
        math.sqrt(variables.names.transformList(i, name, !variables.offered[i] ? 0.0 :
          (variables.shares[i] - mean) * (variables.shares[i] - mean)).sum() / variables.count))

  score: int((1.0 - variables.deviation) * 100.0)
