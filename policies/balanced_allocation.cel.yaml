balanced_allocation:
  description: >-
    A pod prefers the node whose resources it leaves most evenly used.
    From Kubernetes 1.36, it prefers the node whose balance it improves most.
  stock: true
  params:
    resources: [cpu, memory]

  applies: params.resources.exists(name, requests[?name].orValue(0) > 0)

  variables:
  # Other resources than these three count only for a pod that asks for them. One that the node lacks drops out.
  - name: offered
    expression: >-
      params.resources.filter(name,
        (name in ['cpu', 'memory', 'ephemeral-storage'] || requests[?name].orValue(0) > 0) &&
        allocatable[?name].orValue(0) > 0)

  # The share of each resource that is used once the pod is placed.
  - name: shares
    expression: >-
      variables.offered.map(name, math.least(1.0,
        (double(requested[?name].orValue(0)) + double(requests[?name].orValue(0))) / double(allocatable[name])))

  # The standard deviation of the shares. For two it is half the gap, which rounds differently from the root.
  - name: deviation
    expression: >-
      size(variables.shares) == 2 ? math.abs(variables.shares[0] - variables.shares[1]) * 0.5 :
      size(variables.shares) < 2 ? 0.0 :
      cel.bind(count, double(size(variables.shares)), cel.bind(mean, variables.shares.sum() / count,
        math.sqrt(variables.shares.map(share, (share - mean) * (share - mean)).sum() / count)))

  - name: balance
    expression: int((1.0 - variables.deviation) * 100.0)

  # The same three without the pod. They are worked out only from 1.36.
  - name: shares_before
    expression: >-
      variables.offered.map(name, math.least(1.0, double(requested[?name].orValue(0)) / double(allocatable[name])))
  - name: deviation_before
    expression: >-
      size(variables.shares_before) == 2 ? math.abs(variables.shares_before[0] - variables.shares_before[1]) * 0.5 :
      size(variables.shares_before) < 2 ? 0.0 :
      cel.bind(count, double(size(variables.shares_before)), cel.bind(mean, variables.shares_before.sum() / count,
        math.sqrt(variables.shares_before.map(share, (share - mean) * (share - mean)).sum() / count)))
  - name: balance_before
    expression: int((1.0 - variables.deviation_before) * 100.0)

  # A balance is between 50 and 100, and so is the newer score. A pod that leaves the balance as it is scores 75.
  score: >-
    kubernetes_version.minor < 36 ? variables.balance :
    50 + (50 + variables.balance - variables.balance_before) / 2
