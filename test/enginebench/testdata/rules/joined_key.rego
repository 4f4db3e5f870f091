# METADATA
# description: Apps that are listed as a pair do not share a node.
package scheduler.joined_key

_pairs := {concat("/", [c.a, c.b]) | some c in data.conflicts}

deny contains "node(s) ran a conflicting app" if {
	some n in input.neighbors
	concat("/", [input.pod.metadata.labels.app, n.labels.app]) in _pairs
}
