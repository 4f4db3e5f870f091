package scheduler.topology_spread_test

import data.scheduler.topology_spread

_web := {"matchLabels": {"app": "web"}}

_hard := {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": _web}

_soft := object.union(_hard, {"maxSkew": 2, "whenUnsatisfiable": "ScheduleAnyway"})

_skewed := "node(s) didn't match pod topology spread constraints"

_given(constraint, answer) := {
	"pod": {"metadata": {"labels": {"version": "v2"}}, "spec": {"topologySpreadConstraints": [constraint]}},
	"counts": {"0": object.union({"has_domain": true, "min": 2, "domains": 2, "self": true}, answer)},
}

_defaulted(params, answers) := {"spread_selector": _web, "params": params, "counts": answers}

test_applies_to_constraints_and_to_selected_pods if {
	topology_spread.applies with input as _given(_hard, {})
	topology_spread.applies with input as {"spread_selector": _web}
	topology_spread.applies with input as {"spread_selector": {"matchExpressions": [{"key": "a", "operator": "Exists"}]}}
}

test_a_skew_at_the_limit_passes if {
	count(topology_spread.deny) == 0 with input as _given(_hard, {"here": 2})
	count(topology_spread.deny) == 0 with input as _given(_hard, {"here": 3, "self": false})
}

test_a_skew_past_the_limit_is_refused if topology_spread.deny == {_skewed} with input as _given(_hard, {"here": 3})

test_too_few_domains_make_the_minimum_zero if {
	topology_spread.deny == {_skewed} with input as _given(object.union(_hard, {"minDomains": 3}), {"here": 2})
}

test_a_node_without_the_key_is_refused if {
	reasons := topology_spread.deny with input as _given(_hard, {"has_domain": false})
	reasons == {concat(" ", [_skewed, "(missing required label)"])}
}

test_a_soft_constraint_scores_nodes_with_its_key if {
	topology_spread.score == 15 with input as _given(_soft, {"here": 10, "feasible_domains": 2}) # 10 ln 4 + 1
	not topology_spread.score with input as _given(_soft, {"has_domain": false})
}

test_the_system_defaults_take_keyless_nodes_for_a_domain if {
	answers := {
		"0": {"has_domain": true, "on_node": 0, "feasible_nodes": 4},
		"1": {"has_domain": true, "here": 10, "feasible_domains": 2, "feasible_keyless": 2},
	}
	topology_spread.score == 22 with input as _defaulted({"defaulting_type": "System"}, answers) # 2 + 10 ln 5 + 4
}

test_a_question_takes_the_pods_label_values if {
	constraint := object.union(_hard, {"matchLabelKeys": ["version", "absent"], "nodeTaintsPolicy": "Honor"})
	questions := topology_spread.counts with input as _given(constraint, {})
	questions == {"0": {
		"selector": object.union(_web, {"matchExpressions": [{"key": "version", "operator": "In", "values": ["v2"]}]}),
		"topology_key": "zone",
		"node_selector": {"matchExpressions": [{"key": "zone", "operator": "Exists"}]},
		"honor_node_affinity": true,
		"honor_taints": true,
	}}
}

test_an_empty_selector_counts_no_pods if {
	empty := object.union(object.remove(_hard, ["labelSelector"]), {"labelSelector": {}})
	topology_spread.counts["0"].selector == null with input as _given(empty, {})
}

test_listed_defaults_use_the_derived_selector if {
	params := {"defaulting_type": "List", "default_constraints": [object.remove(_hard, ["labelSelector"])]}
	topology_spread.counts["0"].selector.matchLabels == _web.matchLabels with input as _defaulted(params, {})
}

test_missing_input if {
	not topology_spread.applies with input as {}
	count(topology_spread.deny) == 0 with input as {}
	not topology_spread.score with input as {}
}
