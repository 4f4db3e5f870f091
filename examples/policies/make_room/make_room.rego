# METADATA
# description: Small GPU pods are moved aside for a pod that needs a whole node's GPUs.
# custom:
#   params:
#     resource: nvidia.com/gpu
#     large: 8
package scheduler.make_room

applies if input.requests[input.params.resource] >= input.params.large

allow_move if {
	input.victim.requests[input.params.resource] < input.params.large
	input.victim.priority <= object.get(input.pod.spec, "priority", 0)
}
