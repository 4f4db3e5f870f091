package scheduler.dataset_locality_test

import data.scheduler.dataset_locality

_given(datasets, labels, required) := {
	"pod": {"metadata": {"annotations": {"datasets": datasets}}},
	"node": {"metadata": {"labels": labels}},
	"params": {"annotation": "datasets", "label_prefix": "has/", "required": required},
}

test_scores_the_data_sets_held if {
	dataset_locality.score == 2 with input as _given("a, b,c", {"has/a": "true", "has/b": "true", "has/c": "false"}, false)
	dataset_locality.score == 0 with input as _given("a", {}, false)
}

test_refuses_only_when_required if {
	count(dataset_locality.deny) == 0 with input as _given("a", {}, false)
	count(dataset_locality.deny) == 0 with input as _given("a", {"has/a": "true"}, true)
	reasons := dataset_locality.deny with input as _given("a,b", {"has/a": "true"}, true)
	reasons == {"node(s) didn't hold the pod's data sets"}
}

test_needs_a_data_set if {
	dataset_locality.applies with input as _given("a", {}, false)
	not dataset_locality.applies with input as _given(" ,", {}, false)
	not dataset_locality.applies with input as {}
}
