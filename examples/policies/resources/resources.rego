# METADATA
# description: A pod goes only where its requests fit, and by default prefers the emptiest node.
# custom:
#   order: 50
#   params:
#     strategy: LeastAllocated
#     resources: [{name: cpu, weight: 1}, {name: memory, weight: 1}]
#     shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]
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

# A shape's mean rounds to the nearest number; the others round down.
score := 0 if {
	_weight == 0
} else := _div((2 * _sum) + _weight, 2 * _weight) if {
	_shaped
} else := _div(_sum, _weight)

_shortage("pods") := "Too many pods"

_shortage(name) := concat(" ", ["Insufficient", name]) if name != "pods"

# A request of the largest int64 stands for one too large to count.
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

_shaped if input.params.strategy == "RequestedToCapacityRatio"

_weight := sum([part.weight | some part in _parts])

_sum := sum([points | some part in _parts; points := part.weight * part.score])

_parts := [part |
	some resource in input.params.resources
	_scored(resource.name)
	part := {"weight": object.get(resource, "weight", 1), "score": _resource_score(resource.name)}
]

_scored(name) if name in {"cpu", "memory", "ephemeral-storage"}

_scored(name) if input.scoring_requests[name] > 0

# Undefined, so that the resource drops out, if the node has none or a shape gives it 0.
_resource_score(name) := _percent(_free(name), input.allocatable[name]) if input.params.strategy == "LeastAllocated"

_resource_score(name) := _used_percent(name) if input.params.strategy == "MostAllocated"

_resource_score(name) := y if {
	_shaped
	y := _on_shape(_used_percent(name))
	y > 0
}

_free(name) := max([0, room - object.get(input.scoring_requests, name, 0)]) if {
	room := input.allocatable[name] - object.get(input.scoring_requested, name, 0)
}

_used_percent(name) := _percent(input.allocatable[name] - _free(name), input.allocatable[name])

# Above 2^56, multiplying by 100 would lose digits.
_percent(part, total) := _div(part, _div(total, 100)) if {
	total >= 72057594037927936
} else := _div(part * 100, total) if total > 0

# The shape is a line through its points, and level beyond them.
_on_shape(x) := 10 * input.params.shape[0].score if {
	x <= input.params.shape[0].utilization
} else := y if {
	some i, b in input.params.shape
	a := input.params.shape[i - 1]
	a.utilization < x
	x <= b.utilization
	y := (10 * a.score) + _div((10 * (b.score - a.score)) * (x - a.utilization), b.utilization - a.utilization)
} else := 10 * array.reverse(input.params.shape)[0].score

# Division that drops the remainder first, and so is exact.
_div(a, b) := (a - (a % b)) / b
