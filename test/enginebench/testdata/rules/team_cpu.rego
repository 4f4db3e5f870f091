# METADATA
# description: No team holds more than a twentieth of a node's CPU.
package scheduler.team_cpu

deny contains "node(s) had too much of this team" if {
	used := sum([n.requests.cpu | some n in input.neighbors; n.labels.team == input.pod.metadata.labels.team])
	(20 * used) + input.requests.cpu > input.allocatable.cpu
}
