package scheduler.resources_test

import data.scheduler.resources

_given(requests, params) := {
	"requests": requests,
	"scoring_requests": requests,
	"allocatable": {"cpu": 4000, "memory": 8000, "pods": 2},
	"requested": {"cpu": 1000, "pods": 1},
	"scoring_requested": {"cpu": 1000},
	"params": object.union({"strategy": "LeastAllocated", "resources": [{"name": "cpu"}, {"name": "memory"}]}, params),
}

test_an_exact_fit_passes if count(resources.deny) == 0 with input as _given({"cpu": 3000, "pods": 1}, {})

test_every_shortage_is_named if {
	reasons := resources.deny with input as _given({"cpu": 3001, "pods": 2, "a.example/gpu": 1}, {})
	reasons == {"Insufficient cpu", "Too many pods", "Insufficient a.example/gpu"}
}

test_only_extended_resources_can_be_ignored if {
	params := {"ignored_resources": ["cpu"], "ignored_resource_groups": ["a.example"]}
	resources.deny == {"Insufficient cpu"} with input as _given({"cpu": 3001, "a.example/gpu": 1}, params)
}

test_strategies if {
	requests := {"cpu": 1000, "memory": 2000}
	resources.score == 62 with input as _given(requests, {})
	resources.score == 37 with input as _given(requests, {"strategy": "MostAllocated"})

	shape := [{"utilization": 0, "score": 0}, {"utilization": 50, "score": 10}]
	resources.score == 75 with input as _given(requests, {"strategy": "RequestedToCapacityRatio", "shape": shape})
}

test_missing_input if {
	count(resources.deny) == 0 with input as {}
	resources.score == 0 with input as {}
}
