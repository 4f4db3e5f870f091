# METADATA
# description: Apps that are listed as a pair do not share a node.
package scheduler.conflict_pair

deny contains "node(s) ran a conflicting app" if {
	some n in input.neighbors
	{"a": input.pod.metadata.labels.app, "b": n.labels.app} in data.conflicts
}
