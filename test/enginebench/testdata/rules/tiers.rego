# METADATA
# description: Score by the band that a node's use would be in.
# custom:
#   weight: 5
package scheduler.tiers

score := _band((input.requested.cpu + input.requests.cpu) / input.allocatable.cpu)

_band(share) := 0 if {
	share > 0.9
} else := 100 if {
	share > 0.3
} else := 60 if {
	share > 0.1
} else := 20
