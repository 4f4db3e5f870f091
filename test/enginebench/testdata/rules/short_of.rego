# METADATA
# description: Name each resource that would pass nine tenths.
package scheduler.short_of

deny contains sprintf("node(s) were short of %s", [name]) if {
	some name, total in input.allocatable
	input.requested[name] + input.requests[name] > 0.9 * total
}
