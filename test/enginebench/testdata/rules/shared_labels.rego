# METADATA
# description: Prefer nodes whose pods share labels with this one.
# custom:
#   normalize: range
package scheduler.shared_labels

score := count([key |
	some n in input.neighbors
	some key, value in n.labels
	input.pod.metadata.labels[key] == value
])
