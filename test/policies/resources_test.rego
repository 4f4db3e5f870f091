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

test_a_resource_that_devices_back_need_not_be_listed if {
	given := object.union(_given({"a.example/gpu": 2}, {}), {"device_resources": ["a.example/gpu"]})
	count(resources.deny) == 0 with input as given

	listed := object.union(given, {"allocatable": {"a.example/gpu": 1}})
	resources.deny == {"Insufficient a.example/gpu"} with input as listed
}

test_strategies if {
	requests := {"cpu": 1000, "memory": 2000}
	resources.score == 62 with input as _given(requests, {})
	resources.score == 37 with input as _given(requests, {"strategy": "MostAllocated"})

	shape := [{"utilization": 0, "score": 0}, {"utilization": 50, "score": 10}]
	resources.score == 75 with input as _given(requests, {"strategy": "RequestedToCapacityRatio", "shape": shape})
}

test_a_shape_is_level_beyond_its_ends if {
	shape := [{"utilization": 30, "score": 2}, {"utilization": 40, "score": 7}]
	params := {"strategy": "RequestedToCapacityRatio", "shape": shape}
	resources.score == 45 with input as _given({"cpu": 1000, "memory": 2000}, params)
}

test_an_extended_resource_counts_only_when_requested if {
	params := {"resources": [{"name": "cpu"}, {"name": "a.example/gpu", "weight": 3}]}
	gpus := {"allocatable": {"a.example/gpu": 4}}
	resources.score == 50 with input as object.union(_given({"cpu": 1000}, params), gpus)
	resources.score == 68 with input as object.union(_given({"cpu": 1000, "a.example/gpu": 1}, params), gpus)
}

test_a_huge_node_keeps_its_digits if {
	huge := {"allocatable": {"memory": 9223372036854775807}}
	given := _given({"memory": 4611686018427387904}, {"resources": [{"name": "memory"}]})
	resources.score == 50 with input as object.union(given, huge)
}

test_missing_input if {
	count(resources.deny) == 0 with input as {}
	resources.score == 0 with input as {}
}
