balanced_allocation:
  description: >-
    A pod prefers the node whose resources it leaves most evenly used.
    From Kubernetes 1.36, it prefers the node whose balance it improves most.
  stock: true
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

  - name: balance
    expression: int((1.0 - variables.deviation) * 100.0)

  # The same three without the pod. They are worked out only from 1.36.
  - name: shares_before
    expression: >-
      variables.names.transformList(i, name, !variables.offered[i] ? 0.0 :
        cel.bind(used, requested[?name].orValue(0),
          used > allocatable[name] ? 1.0 : double(used) / double(allocatable[name])))
  - name: deviation_before
    expression: >-
      variables.count < 2.0 ? 0.0 :
      variables.count == 2.0 ?
        (variables.shares_before.max() -
          variables.names.transformList(i, name, variables.offered[i] ? variables.shares_before[i] : 1.0).min()) / 2.0 :
      cel.bind(mean, variables.shares_before.sum() / variables.count,
        math.sqrt(variables.names.transformList(i, name, !variables.offered[i] ? 0.0 :
          (variables.shares_before[i] - mean) * (variables.shares_before[i] - mean)).sum() / variables.count))
  - name: balance_before
    expression: int((1.0 - variables.deviation_before) * 100.0)

  # A balance is between 50 and 100, and so is the newer score. A pod that leaves the balance as it is scores 75.
  score: >-
    kubernetes_version.minor < 36 ? variables.balance :
    50 + (50 + variables.balance - variables.balance_before) / 2
