# METADATA
# description: Penalise what a pod would leave that no typical pod could use.
# custom:
#   weight: 5
#   normalize: range_reversed
#   params: {sizes: [250, 1000, 4000, 16000]}
package scheduler.stranding

_left := (input.allocatable.cpu - input.requested.cpu) - input.requests.cpu

score := sum([waste | some size in input.params.sizes; waste := _left % size])
