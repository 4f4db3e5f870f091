# METADATA
# description: Prefer nodes whose resources are used evenly.
# custom:
#   normalize: range
package scheduler.variance

_shares := [((input.requested[r] + input.requests[r]) / input.allocatable[r]) | some r in ["cpu", "memory"]]

_mean := sum(_shares) / count(_shares)

score := 0 - (1000 * sum([((s - _mean) * (s - _mean)) | some s in _shares]))
