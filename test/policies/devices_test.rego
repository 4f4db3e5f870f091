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

_choosing(minor, ranks) := {
	"kubernetes_version": {"minor": minor},
	"device_fit": {"choices": [{"rank": rank} | some rank in ranks]},
}

test_earlier_choices_score_higher if {
	devices.score == 8 with input as _choosing(35, [0])
	devices.score == 13 with input as _choosing(37, [1, 2])
	devices.score == 0 with input as _choosing(37, [])
}

test_no_score_before_1_35 if {
	not devices.score with input as _choosing(34, [0])
	not devices.score with input as {}
}
