# METADATA
# description: Pack by the dot product of the request and what is free.
# custom:
#   weight: 5
#   normalize: range
package scheduler.dot_product

score := floor(1000000 * sum([product |
	some name in ["cpu", "memory"]
	free := (input.allocatable[name] - input.requested[name]) / input.allocatable[name]
	product := free * (input.requests[name] / input.allocatable[name])
]))
