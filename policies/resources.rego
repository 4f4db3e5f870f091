# METADATA
# description: A pod goes only where its requests fit, and by default prefers the emptiest node.
# custom:
#   order: 50
#   preempt: true
#   stock: true
#   params:
#     strategy: LeastAllocated
#     # What the score covers.
#     resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
#     # For RequestedToCapacityRatio: rising utilization from 0 to 100, and scores from 0 to 10.
#     shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]
#     # Extended resources that need not fit, by name or by the part before the slash.
#     ignored_resources: []
#     ignored_resource_groups: []
#   allowed:
#     strategy: [LeastAllocated, MostAllocated, RequestedToCapacityRatio]
package scheduler.resources

deny contains _shortage(name) if {
	some name, request in input.requests
	request > 0
	not _ignored(name)
	not _from_devices(name)
	not _fits(name, request)
}

_shortage("pods") := "Too many pods"

_shortage(name) := concat(" ", ["Insufficient", name]) if name != "pods"

# A request of the largest int64 stands for one too large to count, and fits nowhere.
_fits(name, request) if {
	request < 9223372036854775807
	request <= object.get(input.allocatable, name, 0) - object.get(input.requested, name, 0)
}

# Where no device plugin lists the resource, the devices policy judges it.
_from_devices(name) if {
	name in input.device_resources
	object.get(input.allocatable, name, 0) == 0
}

_ignored(name) if {
	contains(name, "/")
	not contains(name, "kubernetes.io/")
	_listed(name)
}

_listed(name) if name in input.params.ignored_resources

_listed(name) if split(name, "/")[0] in input.params.ignored_resource_groups

# The weighted mean of the resources' scores.
score := 0 if {
	_total_weight == 0
} else := round(_total_score / _total_weight) if {
	input.params.strategy == "RequestedToCapacityRatio"
} else := floor(_total_score / _total_weight)

_total_weight := sum([part.weight | some part in _parts])

_total_score := sum([points | some part in _parts; points := part.weight * part.score])

_parts := [part |
	some resource in input.params.resources
	_scored(resource.name)
	part := {"weight": floor(object.get(resource, "weight", 1)), "score": _resource_score(resource.name)}
]

_scored(name) if name in {"cpu", "memory", "ephemeral-storage"}

# Any other resource counts only for a pod that asks for it.
_scored(name) if input.scoring_requests[name] > 0

# Undefined, so that the resource drops out, if the node has none of it or a shape gives it 0.
_resource_score(name) := _percent(_free(name), input.allocatable[name]) if input.params.strategy == "LeastAllocated"

_resource_score(name) := _percent_used(name) if input.params.strategy == "MostAllocated"

_resource_score(name) := points if {
	input.params.strategy == "RequestedToCapacityRatio"
	points := _on_shape(_points, _percent_used(name))
	points > 0
}

# What is left once the pod is placed.
_free(name) := max([0, room - object.get(input.scoring_requests, name, 0)]) if {
	room := input.allocatable[name] - object.get(input.scoring_requested, name, 0)
}

_percent_used(name) := _percent(input.allocatable[name] - _free(name), input.allocatable[name])

# From 2^56 on, multiplying by 100 would lose digits.
_percent(part, total) := floor(part / floor(total / 100)) if {
	total >= 72057594037927936
} else := floor((100 * part) / total) if total > 0

_points := [{"x": floor(point.utilization), "y": 10 * floor(point.score)} | some point in input.params.shape]

# The shape is a line through its points, and level beyond them.
_on_shape(points, x) := points[0].y if {
	x <= points[0].x
} else := y if {
	some i, right in points
	left := points[i - 1]
	left.x < x
	x <= right.x
	y := left.y + _whole_quotient((right.y - left.y) * (x - left.x), right.x - left.x)
} else := array.reverse(points)[0].y

# Rounds towards zero, as kube-scheduler's integer division does.
_whole_quotient(a, b) := (a - (a % b)) / b
