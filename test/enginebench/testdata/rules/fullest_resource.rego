# METADATA
# description: Prefer the node whose fullest resource is least full.
# custom:
#   normalize: range
package scheduler.fullest_resource

after[r] := (input.requested[r] + object.get(input.requests, r, 0)) / total if {
	some r, total in input.allocatable
	total > 0
}

score := 100 - (100 * max([x | some x in after]))
