# METADATA
# description: No pod joins one that has all its labels.
package scheduler.selector_subset

deny contains "node(s) ran a twin" if {
	some n in input.neighbors
	object.subset(n.labels, input.pod.metadata.labels)
}
