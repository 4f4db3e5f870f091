# METADATA
# description: Of two victims of one priority, a pod that is in no gang is evicted first.
# custom:
#   params:
#     # What evicting a member adds to other policies' eviction_cost. It is meant to outweigh them.
#     cost: 1000000000000
package scheduler.gang_eviction

eviction_cost := input.params.cost if input.victim.gang != ""
