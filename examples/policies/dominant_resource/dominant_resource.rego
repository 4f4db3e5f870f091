# METADATA
# description: Of pods of one priority, those of the team with the smallest dominant share go first.
# custom:
#   params:
#     resources: [cpu, memory, nvidia.com/gpu]
#     # Such as {search: 2}, for a team that is due twice the others' share.
#     weights: {}
package scheduler.dominant_resource

# The label is spelled out, so that pods which differ only in other labels share one evaluation.
applies if input.pod.metadata.labels.team

counts[resource] := {"selector": {"team": _team}, "namespace_selector": {}, "sum": resource} if {
	some resource in input.params.resources
}

# A team's dominant share is the largest part of the cluster that it uses of any one resource.
queue_rank := (-100 * max(_shares)) / object.get(input.params.weights, _team, 1)

_team := input.pod.metadata.labels.team

_shares := [(used.total / used.allocatable) | some used in input.counts; used.allocatable > 0]
