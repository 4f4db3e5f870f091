# METADATA
# description: Large pods keep away from apps with a listed prefix.
package scheduler.listed_neighbor

guarded := [sprintf("resident-%d-", [7 * i]) | some i in numbers.range(1, 100)]

deny contains "node(s) ran a guarded app" if {
	input.requests.cpu > 60
	some n in input.neighbors
	some prefix in guarded
	startswith(n.labels.app, prefix)
}
