# METADATA
# description: A pod takes the node and GPU that leave the most GPU capacity usable by typical pods.
# custom:
#   weight: 1000
#   normalize: range
#   params: {class: gpu, capacity: milli, whole: 1000, cpu_bound_percent: 30}
package scheduler.gpu_fragmentation

# The change in usable capacity. Best fit settles near ties, at 1/160 of the weight and 16 cores to a GPU.
score := (_after - _usable(0, 0, _cpu)) - floor((_total_weight * _left) / 160)

device_score := _usable(_room(input.device), _share, _cpu - input.requests.cpu) - _room(input.device)

default _after := 0

_after := max([_usable(room, _share, _cpu - input.requests.cpu) | some room in _choices; room >= _share])

default _choices := {0}

_choices := {room | some room in _rooms} if _share > 0

# The free capacity that each typical size could use, weighted by its pods, after a pod takes this share
# of GPUs that have this much room. What is not usable is fragmentation.
_usable(room, share, cpu) := sum([(size.pods * ((100 * fits) - (input.params.cpu_bound_percent * starved))) |
	some i, size in data.gpu_pod_sizes
	size.gpus > 0
	size.cpu <= cpu
	fits := _fits[i] - (_request.count * (_if_fits(room, size.share) - _if_fits(room - share, size.share)))
	fits >= size.gpus * size.share

	# The part for which pods of this size would find no CPU.
	starved := max([0, fits - floor((cpu * (size.gpus * size.share)) / max([size.cpu, 1]))])
])

_if_fits(room, share) := room if room >= share

else := 0

_fits := [sum([room | some room in _rooms; room >= size.share]) | some size in data.gpu_pod_sizes]

_rooms := [_room(device) | some device in input.devices]

_room(device) := device.capacity[input.params.capacity] - device.used[input.params.capacity]

_cpu := input.allocatable.cpu - input.requested.cpu

_left := sum(_rooms) + floor((_cpu * input.params.whole) / 16000)

_total_weight := 100 * sum([size.pods | some size in data.gpu_pod_sizes])

default _request := {"count": 0}

_request := [r | some claim in input.device_claims; some r in claim.requests; r.class == input.params.class][0]

default _share := 0

_share := object.get(_request.capacity, input.params.capacity, input.params.whole)
