# METADATA
# description: Nodes with one of 600 prefixes are for small pods.
package scheduler.prefixes

deny contains "node(s) were for small pods" if {
	input.requests.cpu > 40
	some prefix in data.prefixes
	startswith(input.node.metadata.name, prefix)
}
