# METADATA
# description: Pods spread over zones and hosts as their topologySpreadConstraints ask.
# custom:
#   order: 70
#   weight: 2
#   normalize: spread
#   preempt: true
#   stock: true
#   params:
#     # What a pod with no constraints gets, if a Service or a replicating controller selects it.
#     # System spreads softly over hosts and zones; List applies default_constraints.
#     defaulting_type: System
#     default_constraints: []
#   allowed:
#     defaulting_type: [System, List]
#     default_constraints.whenUnsatisfiable: [DoNotSchedule, ScheduleAnyway]
#     default_constraints.nodeAffinityPolicy: [Honor, Ignore]
#     default_constraints.nodeTaintsPolicy: [Honor, Ignore]
package scheduler.topology_spread

import data.lib.math

applies if input.pod.spec.topologySpreadConstraints

applies if input.spread_selector.matchLabels

applies if input.spread_selector.matchExpressions

_system_defaults if {
	not input.pod.spec.topologySpreadConstraints
	input.params.defaulting_type == "System"
}

_constraints := own if {
	own := input.pod.spec.topologySpreadConstraints
} else := [
	{"topologyKey": "kubernetes.io/hostname", "maxSkew": 3, "whenUnsatisfiable": "ScheduleAnyway"},
	{"topologyKey": "topology.kubernetes.io/zone", "maxSkew": 5, "whenUnsatisfiable": "ScheduleAnyway"},
] if {
	_system_defaults
} else := input.params.default_constraints

_is_hard(constraint) if constraint.whenUnsatisfiable == "DoNotSchedule"

# Each constraint's question is named by its position.
counts[sprintf("%d", [i])] := question if {
	some i, constraint in _constraints
	question := {
		"selector": _selector(constraint),
		"topology_key": constraint.topologyKey,
		"node_selector": {"matchExpressions": _required_keys(constraint)},
		"honor_node_affinity": object.get(constraint, "nodeAffinityPolicy", "Honor") == "Honor",
		"honor_taints": object.get(constraint, "nodeTaintsPolicy", "Ignore") == "Honor",
	}
}

_answer(i) := input.counts[sprintf("%d", [i])]

# A selector that demands nothing counts no pods.
_selector(constraint) := {"matchLabels": labels, "matchExpressions": expressions} if {
	given := _given_selector(constraint)
	labels := object.get(given, "matchLabels", {})
	expressions := array.concat(object.get(given, "matchExpressions", []), _own_label_values(constraint))
	count(labels) + count(expressions) > 0
} else := null

_given_selector(constraint) := constraint.labelSelector if input.pod.spec.topologySpreadConstraints

_given_selector(_) := input.spread_selector if not input.pod.spec.topologySpreadConstraints

_own_label_values(constraint) := [{"key": key, "operator": "In", "values": [value]} |
	some key in constraint.matchLabelKeys
	value := input.pod.metadata.labels[key]
]

# A node takes part only if it has the keys of all constraints of the same kind, except under the system defaults.
_required_keys(constraint) := [{"key": other.topologyKey, "operator": "Exists"} |
	not _system_defaults
	some other in _constraints
	other.whenUnsatisfiable == constraint.whenUnsatisfiable
]

# The first constraint that fails gives the reason.
deny contains _refusals[0]

_refusals := [_refusal(constraint, i) | some i, constraint in _constraints; _is_hard(constraint)]

_refusal(constraint, i) := "node(s) didn't match pod topology spread constraints (missing required label)" if {
	not _has_domain(i)
} else := "node(s) didn't match pod topology spread constraints" if {
	not _within_skew(constraint, i)
}

_has_domain(i) if _answer(i).has_domain

# The skew is this domain's count, with the pod, less the smallest count of any domain.
_within_skew(constraint, i) if _with_pod(i) - _smallest(constraint, i) <= constraint.maxSkew

_with_pod(i) := _answer(i).here + 1 if {
	_answer(i).self
} else := _answer(i).here

_smallest(constraint, i) := 0 if {
	_answer(i).domains < object.get(constraint, "minDomains", 1)
} else := _answer(i).min

_soft[i] := constraint if {
	some i, constraint in _constraints
	not _is_hard(constraint)
}

# Fewer pods give a lower raw score, which normalising turns into a higher one.
score := round(sum([_crowding(constraint, i) | some i, constraint in _soft; _has_domain(i)])) if {
	count(_soft) > 0
	not _unscored
}

# A node that lacks a key has no score, except under the system defaults.
_unscored if {
	not _system_defaults
	some i, _ in _soft
	not _has_domain(i)
}

# A pod counts for more where there are more domains to choose from.
_crowding(constraint, i) := (constraint.maxSkew - 1) + (_answer(i).on_node * weight) if {
	constraint.topologyKey == "kubernetes.io/hostname"
	weight := math.ln(_answer(i).feasible_nodes + 2)
} else := (constraint.maxSkew - 1) + (_answer(i).here * math.ln(_domains(i) + 2))

# Under the system defaults, the nodes that lack the key are one more domain.
_domains(i) := _answer(i).feasible_domains + 1 if {
	_system_defaults
	_answer(i).feasible_keyless > 0
} else := _answer(i).feasible_domains
