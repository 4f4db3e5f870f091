package scheduler.device_claims_test

import data.scheduler.device_claims

_classless := [{"name": "main", "class": "a100", "class_found": false}]

_deny(changes) := reasons if {
	claim := {"name": "gpu", "found": true, "requests": [{"name": "main", "class": "a100", "class_found": true}]}
	changed := object.union(claim, changes)

	# regal ignore:with-outside-test-context
	reasons := device_claims.deny with input.device_claims as [changed]
}

test_applies_only_with_claims if {
	device_claims.applies with input.device_claims as [{"name": "gpu"}]
	not device_claims.applies with input.device_claims as []
}

test_usable_claim_passes if _deny({}) == set()

test_missing_claim if _deny({"found": false}) == {`resourceclaim "gpu" not found`}

test_terminating_claim if _deny({"terminating": true, "full": true}) == {`resourceclaim "gpu" is being deleted`}

test_foreign_claim if {
	_deny({"foreign": true}) == {`resourceclaim "gpu" was not created for this pod (pod is not owner)`}
}

test_full_claim if _deny({"full": true}) == {`resourceclaim "gpu" is in use by too many pods`}

test_missing_class if _deny({"requests": _classless}) == {"request main: device class a100 does not exist"}

test_allocated_claim_needs_no_class if _deny({"requests": _classless, "allocated": true}) == set()

test_missing_input_passes if count(device_claims.deny) == 0 with input as {}
