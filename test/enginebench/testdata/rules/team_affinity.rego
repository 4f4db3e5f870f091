# METADATA
# description: Prefer nodes with pods of the same team.
# custom:
#   weight: 5
#   normalize: max
package scheduler.team_affinity

score := count([neighbor |
	some neighbor in input.neighbors
	neighbor.labels.team == input.pod.metadata.labels.team
])
