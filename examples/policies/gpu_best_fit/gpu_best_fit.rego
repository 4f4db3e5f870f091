# METADATA
# description: A pod takes the node with the least CPU and GPU left, and there the fullest GPU that has room.
# custom:
#   weight: 1000
#   normalize: range_reversed
#   params: {capacity: milli, whole: 1000, cores_per_gpu: 16}
package scheduler.gpu_best_fit

# What is free, in millicores. The pod takes the same from any node, so its own size does not change the order.
score := _free_cpu + floor(((_free_gpu * input.params.cores_per_gpu) * 1000) / input.params.whole)

device_score := 0 - _room(input.device)

_free_cpu := input.allocatable.cpu - input.requested.cpu

_free_gpu := sum([_room(device) | some device in input.devices])

_room(device) := device.capacity[input.params.capacity] - device.used[input.params.capacity]
