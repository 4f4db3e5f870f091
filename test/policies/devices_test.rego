package scheduler.devices_test

import data.scheduler.devices

_deny(reachable, allocatable, error) := reasons if {
	# regal ignore:with-outside-test-context
	reasons := devices.deny with input.device_fit as {"reachable": reachable, "allocatable": allocatable, "error": error}
}

test_applies_only_with_claims if {
	devices.applies with input.device_claims as [{"name": "gpu"}]
	not devices.applies with input.device_claims as []
	not devices.applies with input as {}
}

test_fitting_node_passes if _deny(true, true, "") == set()

test_unreachable_comes_first if _deny(false, false, "timed out") == {"resourceclaim not available on the node"}

test_failed_search_gives_its_error if _deny(true, false, "timed out") == {"timed out"}

test_too_few_devices if _deny(true, false, "") == {"cannot allocate all claims"}

test_missing_fit_is_no_permission if devices.deny == {"resourceclaim not available on the node"} with input as {}

test_failed_binding_refuses_a_fitting_node if {
	_deny(true, true, "") == {"device binding failed"} with input.device_claims as [{"binding_failed": true}]
	_deny(true, true, "") == set() with input.device_claims as [{"binding_failed": false}]
}

test_earlier_choices_score_higher if {
	devices.score == 8 with input.device_fit.choices as [{"rank": 0}]
	devices.score == 13 with input.device_fit.choices as [{"rank": 1}, {"rank": 2}]
	devices.score == 0 with input as {}
}
