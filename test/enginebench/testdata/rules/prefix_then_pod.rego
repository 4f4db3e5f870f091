# METADATA
# description: The pod is tested inside a loop over prefixes, and the reason names the prefix.
package scheduler.prefix_then_pod

deny contains sprintf("node(s) under %s were for small pods", [prefix]) if {
	name := input.node.metadata.name
	some prefix in data.prefixes
	startswith(name, prefix)
	input.requests.cpu > 100
}
