gpu_packing:
  description: GPU pods fill one GPU node before the next, and other pods stay off GPU nodes.
  weight: 10 # enough to outvote the shipped resources policy, which spreads
  preempt: false
  params:
    resource: nvidia.com/gpu

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  - {name: wanted, expression: "requests[?params.resource].orValue(0)"}
  - {name: offered, expression: "allocatable[?params.resource].orValue(0)"}
  - {name: used, expression: "requested[?params.resource].orValue(0)"}

  deny:
  - when: variables.wanted == 0 && variables.offered > 0
    message: node(s) were kept for GPU pods

  # Other pods score 0 everywhere, so resources goes on spreading them.
  score: >-
    variables.wanted == 0 || variables.offered == 0 ? 0.0 :
    math.least(100.0, 100.0 * (double(variables.used) + double(variables.wanted)) / double(variables.offered))
