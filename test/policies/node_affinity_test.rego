package scheduler.node_affinity_test

import data.scheduler.node_affinity

_own := {"node(s) didn't match Pod's node affinity/selector"}

_given(spec, added) := {
	"pod": {"spec": spec},
	"node": {"metadata": {"name": "n1", "labels": {"zone": "a"}}},
	"params": {"added_affinity": added},
}

_with_affinity(affinity) := _given({"affinity": {"nodeAffinity": affinity}}, {})

_zone(zone) := {"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}

_named(names) := {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]} | some name in names]}

_require(terms) := {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}

_prefer(weights) := {"preferredDuringSchedulingIgnoredDuringExecution": [term |
	some zone, weight in weights
	term := {"weight": weight, "preference": _zone(zone)}
]}

test_plain_pod_skips_the_policy if {
	not node_affinity.applies with input as _given({}, {})
	count(node_affinity.deny) == 0 with input as _given({}, {})
}

test_applies if {
	node_affinity.applies with input as _given({"nodeSelector": {"zone": "a"}}, {})
	node_affinity.applies with input as _with_affinity(_prefer({"a": 1}))
	node_affinity.applies with input as _given({}, _require([_zone("a")]))
}

test_node_selector if {
	count(node_affinity.deny) == 0 with input as _given({"nodeSelector": {"zone": "a"}}, {})
	node_affinity.deny == _own with input as _given({"nodeSelector": {"zone": "b"}}, {})
	node_affinity.deny == _own with input as _given({"nodeSelector": {"zone": "a", "disk": ""}}, {})
}

test_required_terms if {
	count(node_affinity.deny) == 0 with input as _with_affinity(_require([_zone("b"), _zone("a")]))
	node_affinity.deny == _own with input as _with_affinity(_require([_zone("b")]))
}

test_added_affinity_comes_first if {
	given := _given({"nodeSelector": {"zone": "b"}}, _require([_zone("b")]))
	node_affinity.deny == {"node(s) didn't match scheduler-enforced node affinity"} with input as given
}

test_named_nodes if {
	node_affinity.node_names == {"n1", "n2"} with input as _with_affinity(_require([_named(["n1"]), _named(["n2"])]))
	node_affinity.node_names == set() with input as _with_affinity(_require([_named(["n1", "n2"])]))
	not node_affinity.node_names with input as _with_affinity(_require([_named(["n1"]), _zone("a")]))
	not node_affinity.node_names with input as _given({}, {})
}

test_score_sums_matching_weights if {
	spec := {"affinity": {"nodeAffinity": _prefer({"a": 5, "b": 7})}}
	node_affinity.score == 10 with input as _given(spec, _prefer({"a": 5}))
	node_affinity.score == 0 with input as _with_affinity(_prefer({"b": 7}))
}

test_no_score_without_preferences if not node_affinity.score with input as _with_affinity(_require([_zone("a")]))
