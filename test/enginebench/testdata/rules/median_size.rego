# METADATA
# description: Prefer nodes whose middle pod is of this pod's size.
# custom:
#   normalize: range
package scheduler.median_size

_sizes := sort(array.concat([n.requests.cpu | some n in input.neighbors], [input.requests.cpu]))

score := 0 - abs(_sizes[floor(count(_sizes) / 2)] - input.requests.cpu)
