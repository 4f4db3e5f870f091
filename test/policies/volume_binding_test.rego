package scheduler.volume_binding_test

import data.scheduler.volume_binding

_far := "node(s) didn't match PersistentVolume's node affinity"

_unserved := "node(s) didn't find available persistent volumes to bind"

_deny(changes) := reasons if {
	fit := {"binding": "delayed", "reachable": true, "matched": false, "provisionable": true, "has_capacity": true}
	fits := [object.union(fit, change) | some change in changes]

	# regal ignore:with-outside-test-context
	reasons := volume_binding.deny with input.claim_fits as fits
}

test_applies_only_with_claims if {
	volume_binding.applies with input.claims as [{"name": "db"}]
	not volume_binding.applies with input.claims as []
}

test_bound_volume_must_be_reachable if {
	_deny([{"binding": "bound", "provisionable": false}]) == set()
	_deny([{"binding": "bound", "reachable": false}]) == {_far}
}

test_matched_claim_needs_no_provisioner if {
	_deny([{"matched": true, "provisionable": false, "has_capacity": false}]) == set()
}

test_unmatched_claim_needs_a_provisioner if {
	_deny([{}]) == set()
	_deny([{}, {"provisionable": false, "has_capacity": false}]) == {_unserved}
}

test_claim_provisioned_for_another_node if _deny([{"reachable": false}]) == {_unserved}

test_too_little_capacity if _deny([{"has_capacity": false}]) == {"node(s) did not have enough free storage"}

test_bound_and_delayed_claims_each_give_a_reason if {
	_deny([{"binding": "bound", "reachable": false}, {"provisionable": false}]) == {_far, _unserved}
}

test_missing_input_passes if count(volume_binding.deny) == 0 with input as {}
