# METADATA
# description: Of victims of one priority, a pod in no gang goes first, and then one that its gang can do without.
# custom:
#   params:
#     # What breaking a gang adds to other policies' eviction_cost. It is meant to outweigh them.
#     cost: 1000000000000
package scheduler.gang_eviction

eviction_cost := input.params.cost / 1000 if {
	input.victim.surplus
} else := input.params.cost if {
	input.victim.gang != ""
}
