package scheduler.gpu_best_fit_test

import data.scheduler.gpu_best_fit

_gpu(free) := {"capacity": {"milli": 1000}, "used": {"milli": 1000 - free}}

_params := {"capacity": "milli", "whole": 1000, "cores_per_gpu": 16}

_node(devices) := {"allocatable": {"cpu": 8000}, "requested": {"cpu": 3000}, "devices": devices, "params": _params}

test_scores_what_is_free if {
	gpu_best_fit.score == 29000 with input as _node([_gpu(1000), _gpu(500)])
	gpu_best_fit.score == 5000 with input as _node([])
}

test_prefers_the_fullest_gpu if {
	gpu_best_fit.device_score == -200 with input as {"device": _gpu(200), "params": _params}
	gpu_best_fit.device_score == -900 with input as {"device": _gpu(900), "params": _params}
}

test_ignores_other_devices if {
	nic := {"capacity": {"bandwidth": 10}, "used": {"bandwidth": 0}}
	gpu_best_fit.score == 5000 with input as _node([nic])
	not gpu_best_fit.device_score with input as {"device": nic, "params": _params}
}

test_needs_a_node if {
	not gpu_best_fit.score with input as {}
}
