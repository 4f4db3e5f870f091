# METADATA
# description: A node serves at most three teams.
package scheduler.few_teams

_teams contains neighbor.labels.team if some neighbor in input.neighbors

deny contains "node(s) served enough teams" if {
	not input.pod.metadata.labels.team in _teams
	count(_teams) >= 3
}
