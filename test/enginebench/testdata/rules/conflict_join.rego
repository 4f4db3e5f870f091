# METADATA
# description: Conflicts are found by two loops.
package scheduler.conflict_join

deny contains "node(s) ran a conflicting app" if {
	some n in input.neighbors
	some c in data.conflicts
	c.a == input.pod.metadata.labels.app
	c.b == n.labels.app
}
