# METADATA
# description: Prefer the node that the pod leaves nearest to empty, by squares that pass 2^63.
# custom:
#   normalize: range
package scheduler.distance

left(name) := (input.allocatable[name] - input.requested[name]) - input.requests[name]

square(x) := x * x

score := (100 * (square(left("memory")) + square(1000000 * left("cpu")))) / (4 * square(input.allocatable.memory))
