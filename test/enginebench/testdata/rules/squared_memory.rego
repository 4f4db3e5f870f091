# METADATA
# description: A dot product whose terms pass 2^63.
# custom:
#   normalize: range
package scheduler.squared_memory

free(r) := input.allocatable[r] - input.requested[r]

align(r) := (free(r) * input.requests[r]) / (input.allocatable[r] * input.allocatable[r])

score := 100000 * (align("cpu") + align("memory"))
