package scheduler.pod_affinity_test

import data.scheduler.pod_affinity

_lonely := {"node(s) didn't match pod affinity rules"}

_web := {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "zone"}

_anywhere := {"namespaces": ["shop"], "namespaceSelector": {}, "topologyKey": "rack"}

_web_pods := {"selector": {"matchLabels": {"app": "web"}}, "namespaces": [], "namespace_selector": null}

_no_pods := {"selector": null, "namespaces": ["shop"], "namespace_selector": {}}

_required(terms) := {"requiredDuringSchedulingIgnoredDuringExecution": terms}

_preferred(weight) := {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": weight, "podAffinityTerm": _web}]}

_deny(affinity, counts, shunned) := reasons if {
	# regal ignore:with-outside-test-context
	reasons := pod_affinity.deny with input as {
		"pod": {"spec": {"affinity": affinity}},
		"counts": counts,
		"selected_by": {"required_anti_affinity": shunned},
	}
}

_score(affinity, weight, ignore) := score if {
	# regal ignore:with-outside-test-context
	score := pod_affinity.score with input as {
		"pod": {"spec": {"affinity": affinity}},
		"counts": {"like_0": {"here": 3}, "dislike_0": {"here": 1}},
		"selected_by": {"required_affinity": 2, "preferred_affinity": 30, "preferred_anti_affinity": 4},
		"params": {"hard_pod_affinity_weight": weight, "ignore_preferred_terms_of_existing_pods": ignore},
	}
}

test_partner_must_match_all_required_terms if {
	terms := _required([_web, _anywhere])
	counts := pod_affinity.counts with input.pod.spec.affinity.podAffinity as terms
	counts == {
		"need_0": {"all_of": [_web_pods, _no_pods], "topology_key": "zone", "include_terminating": true},
		"need_1": {"all_of": [_web_pods, _no_pods], "topology_key": "rack", "include_terminating": true},
	}
}

test_other_terms_are_asked_one_by_one if {
	affinity := {"podAffinity": _preferred(1), "podAntiAffinity": object.union(_preferred(1), _required([_web]))}
	question := object.union(_web_pods, {"topology_key": "zone", "include_terminating": true})
	counts := pod_affinity.counts with input.pod.spec.affinity as affinity
	counts == {"like_0": question, "dislike_0": question, "shun_0": question}
}

test_every_domain_needs_a_partner if {
	affinity := {"podAffinity": _required([_web, _anywhere])}
	_deny(affinity, {"need_0": {"here": 1}, "need_1": {"here": 2}}, 0) == set()
	_deny(affinity, {"need_0": {"here": 1}, "need_1": {"here": 0}}, 0) == _lonely
}

test_first_of_its_kind_starts_in_any_domain if {
	affinity := {"podAffinity": _required([_web, _anywhere])}
	first := {"here": 0, "total": 0, "self": true, "has_domain": true}
	_deny(affinity, {"need_0": first, "need_1": first}, 0) == set()
	every change in [{"total": 1}, {"self": false}, {"has_domain": false}] {
		_deny(affinity, {"need_0": first, "need_1": object.union(first, change)}, 0) == _lonely
	}
}

test_anti_affinity if {
	affinity := {"podAntiAffinity": _required([_web])}
	_deny(affinity, {"shun_0": {"here": 0}}, 0) == set()
	_deny(affinity, {"shun_0": {"here": 1}}, 1) == {"node(s) didn't match pod anti-affinity rules"}
}

test_others_anti_affinity if _deny({}, {}, 1) == {"node(s) didn't satisfy existing pods anti-affinity rules"}

test_missing_answer_is_no_partner if _deny({"podAffinity": _required([_web])}, {}, 1) == _lonely

test_score_sums_both_directions if {
	_score({}, 1, false) == 28
	_score({}, 0, false) == 26
	_score({"podAffinity": _preferred(10), "podAntiAffinity": _preferred(100)}, 5, false) == -34
}

test_others_are_ignored_only_without_own_preferences if {
	not _score({}, 1, true)
	_score({"podAffinity": _preferred(10)}, 1, true) == 58
}

test_missing_input_passes if {
	count(pod_affinity.deny) == 0 with input as {}
	count(pod_affinity.counts) == 0 with input as {}
	not pod_affinity.score with input as {}
}
