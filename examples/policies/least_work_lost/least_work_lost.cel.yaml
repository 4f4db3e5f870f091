least_work_lost:
  description: Of victims of one priority, those that lose the least work are evicted.
  params:
    resource: cpu
    unit: 1000 # how much of the resource counts as one; use 1 for GPUs
    checkpoint_annotation: example.com/last-checkpoint # Unix seconds, written by the pod

  variables:
  - name: checkpoint
    expression: victim.annotations[?params.checkpoint_annotation].orValue('')
  - name: since
    expression: >-
      variables.checkpoint.matches('^[0-9]{1,12}$') && int(variables.checkpoint) > victim.start_time
      ? int(variables.checkpoint) : victim.start_time
  - name: size
    expression: victim.requests[?params.resource].orValue(0)

  # A pod that has not started loses nothing.
  eviction_cost: "victim.start_time == 0 || variables.since > now ? 0 : (now - variables.since) * variables.size / params.unit"
