package scheduler.noisy_neighbors_test

import data.scheduler.noisy_neighbors

_given(own, other) := {
	"pod": {"metadata": {"annotations": {"noise": own}}},
	"neighbors": [{"annotations": {}}, {"annotations": {"noise": other}}],
	"params": {"annotation": "noise"},
}

test_refuses_in_both_directions if {
	noisy_neighbors.deny == {"node(s) had a sensitive pod"} with input as _given("noisy", "sensitive")
	noisy_neighbors.deny == {"node(s) had a noisy pod"} with input as _given("sensitive", "noisy")
}

test_pods_of_one_sort_share_a_node if {
	count(noisy_neighbors.deny) == 0 with input as _given("noisy", "noisy")
	count(noisy_neighbors.deny) == 0 with input as _given("sensitive", "sensitive")
}

test_applies_only_to_marked_pods if {
	noisy_neighbors.applies with input as _given("noisy", "")
	not noisy_neighbors.applies with input as _given("quiet", "noisy")
	not noisy_neighbors.applies with input as {}
}
