# METADATA
# description: Prefer nodes whose free memory for each CPU is like the pod's.
# custom:
#   weight: 5
#   normalize: range_reversed
package scheduler.shape_match

_free(name) := input.allocatable[name] - input.requested[name]

score := round(abs((_free("memory") / _free("cpu")) - (input.requests.memory / input.requests.cpu))) if _free("cpu") > 0
