# METADATA
# description: Instance types that match a pattern are for small pods.
package scheduler.type_patterns

patterns := [sprintf(`^m\.%dxl$`, [size]) | some size in numbers.range(8, 200)]

deny contains "node(s) were of a reserved type" if {
	some pattern in patterns
	regex.match(pattern, input.node.metadata.labels["node.kubernetes.io/instance-type"])
	input.requests.cpu > 60
}
