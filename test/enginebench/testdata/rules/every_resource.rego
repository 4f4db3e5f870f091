# METADATA
# description: Every resource keeps a third free.
package scheduler.every_resource

_roomy if {
	every name in ["cpu", "memory"] {
		(input.requested[name] + input.requests[name]) * 3 < input.allocatable[name] * 2
	}
}

deny contains "node(s) would be two thirds full" if not _roomy
