# METADATA
# description: Conflicts are a set of pairs.
package scheduler.conflict_tuple

pairs := {[c.a, c.b] | some c in data.conflicts}

deny contains "node(s) ran a conflicting app" if {
	some n in input.neighbors
	[input.pod.metadata.labels.app, n.labels.app] in pairs
}
