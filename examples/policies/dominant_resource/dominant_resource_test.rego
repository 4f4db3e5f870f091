package scheduler.dominant_resource_test

import data.scheduler.dominant_resource

_given(weights) := {
	"pod": {"metadata": {"labels": {"team": "red"}}},
	"counts": {
		"cpu": {"total": 1, "allocatable": 4},
		"memory": {"total": 2, "allocatable": 4},
		"gpu": {"total": 0, "allocatable": 0},
	},
	"params": {"resources": ["cpu"], "weights": weights},
}

test_the_largest_share_sets_the_rank if {
	dominant_resource.queue_rank == -50 with input as _given({})
	dominant_resource.queue_rank == -25 with input as _given({"red": 2})
}

test_each_resource_is_counted if {
	questions := dominant_resource.counts with input as _given({})
	questions == {"cpu": {"selector": {"team": "red"}, "namespace_selector": {}, "sum": "cpu"}}
}

test_missing_input if {
	not dominant_resource.applies with input as {}
	not dominant_resource.queue_rank with input as {}
}
