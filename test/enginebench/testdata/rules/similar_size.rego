# METADATA
# description: Prefer nodes whose largest pod is about this one's size.
# custom:
#   weight: 5
#   normalize: range_reversed
package scheduler.similar_size

default score := 0

score := max([abs(neighbor.requests.memory - input.requests.memory) | some neighbor in input.neighbors])
