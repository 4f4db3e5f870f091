# METADATA
# description: Pods go to nodes that match their nodeSelector and node affinity.
# custom:
#   order: 30
#   weight: 2
#   normalize: max
#   preempt: false
#   stock: true
#   params:
#     # A NodeAffinity that holds for every pod, on top of its own.
#     added_affinity: {}
package scheduler.node_affinity

import data.lib.node_selector

applies if input.pod.spec.nodeSelector

applies if input.pod.spec.affinity.nodeAffinity

applies if count(input.params.added_affinity) > 0

# When every term names its node, as a DaemonSet's do, no other node needs a look.
node_names := {name | some names in named; some name in names} if {
	named := [_names(term) | some term in _required.nodeSelectorTerms]
	count(named) == count(_required.nodeSelectorTerms)
}

deny contains "node(s) didn't match scheduler-enforced node affinity" if _misses_enforced

deny contains "node(s) didn't match Pod's node affinity/selector" if {
	not _misses_enforced
	_misses_own
}

score := sum(weights) if {
	count(_preferred) > 0
	weights := [term.weight |
		some term in _preferred
		node_selector.matches_term(term.preference, input.node)
	]
}

_required := input.pod.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution

_enforced := input.params.added_affinity.requiredDuringSchedulingIgnoredDuringExecution

_preferred := array.concat(
	[term | some term in input.pod.spec.affinity.nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution],
	[term | some term in input.params.added_affinity.preferredDuringSchedulingIgnoredDuringExecution],
)

_misses_enforced if {
	_enforced
	not node_selector.matches(_enforced, input.node)
}

_misses_own if {
	some key, value in input.pod.spec.nodeSelector
	not input.node.metadata.labels[key] == value
}

_misses_own if {
	_required
	not node_selector.matches(_required, input.node)
}

_names(term) := intersection(choices) if {
	choices := {{name | some name in field.values} |
		some field in term.matchFields
		field.key == "metadata.name"
		field.operator == "In"
	}
	count(choices) > 0
}
