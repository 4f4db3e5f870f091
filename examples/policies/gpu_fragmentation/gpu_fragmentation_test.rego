package scheduler.gpu_fragmentation_test

import data.scheduler.gpu_fragmentation

# With one typical pod, a thousandth of a GPU that it can use is worth 100, and one that is left costs 0.625.
_sizes := [{"cpu": 4000, "gpus": 1, "share": 500, "pods": 1}]

_gpu(free) := {"capacity": {"milli": 1000}, "used": {"milli": 1000 - free}}

_asks(gpus, share) := [{"requests": [{"class": "gpu", "count": gpus, "capacity": {"milli": share}}]}]

# A node with 32 free cores, and a pod that asks for one.
_given(free, claims) := {
	"allocatable": {"cpu": 32000},
	"requested": {"cpu": 0},
	"requests": {"cpu": 1000},
	"devices": [_gpu(room) | some room in free],
	"device_claims": claims,
	"params": {"class": "gpu", "capacity": "milli", "whole": 1000, "cpu_bound_percent": 0},
}

_score(facts) := score if {
	# regal ignore:with-outside-test-context,external-reference
	score := gpu_fragmentation.score with input as facts with data.gpu_pod_sizes as _sizes
}

_device_score(facts, free) := score if {
	with_device := object.union(facts, {"device": _gpu(free)})

	# regal ignore:with-outside-test-context,external-reference
	score := gpu_fragmentation.device_score with input as with_device with data.gpu_pod_sizes as _sizes
}

test_a_gap_too_small_for_typical_pods_is_free_to_take if {
	_score(_given([1000, 400], _asks(1, 300))) == -2125
}

test_spoiling_a_gap_costs_all_of_it if {
	_score(_given([600], _asks(1, 300))) == -60000 - 1625
}

test_prefers_the_gpu_that_stays_usable_to_the_fullest if {
	facts := _given([600, 800], _asks(1, 300))
	_score(facts) == -30000 - 2125
	_device_score(facts, 800) > _device_score(facts, 600)
}

test_takes_a_share_of_each_gpu if {
	_score(_given([1000, 400, 1000, 1000], _asks(2, 1000))) == -200000 - 3375
	_score(_given([600, 600], _asks(2, 200))) == -120000 - 2000
}

test_a_request_without_an_amount_takes_a_whole_gpu if {
	claims := [{"requests": [{"class": "gpu", "count": 1, "capacity": {}}]}]
	_score(_given([1000, 400], claims)) == -100000 - 2125
}

test_a_pod_without_gpus_can_strand_them if {
	_score(_given([1000], [])) == -1875
	_score(object.union(_given([1000], []), {"requests": {"cpu": 29000}})) == -100000 - 1875
}

test_discounts_capacity_that_lacks_cpu if {
	# The 4 cores that remain serve one typical pod, which takes half of the GPU.
	facts := object.union(_given([1000], []), {"requests": {"cpu": 28000}})
	_score(facts) == -1875
	_score(object.union(facts, {"params": {"cpu_bound_percent": 30}})) == -15000 - 1875
}

test_ignores_other_devices if {
	nic := {"capacity": {"bandwidth": 10}, "used": {"bandwidth": 0}}
	claims := [{"requests": [{"class": "nic", "count": 1, "capacity": {}}]}]
	_score(object.union(_given([], claims), {"devices": [nic]})) == -1250
}

test_needs_a_node if {
	not _score({})
}
