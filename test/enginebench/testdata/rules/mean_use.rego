# METADATA
# description: Prefer the lowest mean use over all that a node offers.
package scheduler.mean_use

uses := [use |
	some name, total in input.allocatable
	total > 0
	use := (object.get(input.requested, name, 0) + object.get(input.requests, name, 0)) / total
]

score := 100 - ((100 * sum(uses)) / count(uses))
