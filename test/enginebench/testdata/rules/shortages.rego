# METADATA
# description: Name each resource that would pass a ceiling.
package scheduler.shortages

_after[name] := percent if {
	some name, request in input.requests
	percent := (100 * (input.requested[name] + request)) / input.allocatable[name]
}

deny contains $"node(s) would be over 40% in {name}" if {
	some name, percent in _after
	percent > 40
}
