startup_limit:
  description: A node starts only so many pods at once.
  preempt: false
  transient: true # the wait is shorter than that for a new node
  params:
    max_starting: 3
    give_up_seconds: 600 # a pod that never becomes Ready must not close its node for good

  applies: "!owners.exists(owner, owner.kind == 'DaemonSet')"

  variables:
  # start_time is 0 from the moment a pod is placed until the kubelet takes it up.
  - name: starting
    expression: neighbors.filter(p, !p.ready && (p.start_time == 0 || now - p.start_time < params.give_up_seconds)).size()

  deny:
  - when: variables.starting >= params.max_starting
    message: node(s) were starting too many pods
