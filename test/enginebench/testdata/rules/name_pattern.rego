# METADATA
# description: No pod joins one whose name extends its own.
package scheduler.name_pattern

deny contains "node(s) ran a relative" if {
	some n in input.neighbors
	regex.match(sprintf("^%s-", [input.pod.metadata.labels.app]), n.name)
}
