# METADATA
# description: Conflicts are looked up in a set of pairs.
package scheduler.conflict_lookup

pairs contains [c.a, c.b] if some c in data.conflicts

deny contains "node(s) ran a conflicting app" if {
	some n in input.neighbors
	pairs[[input.pod.metadata.labels.app, n.labels.app]]
}
