# METADATA
# description: Keep a pod from much larger pods of other teams.
package scheduler.larger_neighbor

deny contains "node(s) had a much larger pod of another team" if {
	some neighbor in input.neighbors
	neighbor.labels.team != input.pod.metadata.labels.team
	neighbor.requests.cpu > 3 * input.requests.cpu
}
