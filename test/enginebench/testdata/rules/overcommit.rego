# METADATA
# description: Limits on a node stay within a multiple of its size.
# custom:
#   params: {factors: {cpu: 1.2, memory: 0.9}}
package scheduler.overcommit

deny contains sprintf("node(s) would overcommit %s", [name]) if {
	some name, factor in input.params.factors
	input.requested_limits[name] + input.limits[name] > factor * input.allocatable[name]
}
