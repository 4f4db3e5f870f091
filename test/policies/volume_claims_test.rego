package scheduler.volume_claims_test

import data.scheduler.volume_claims

_bound := {"name": "db", "binding": "bound", "object": {"spec": {"volumeName": "pv"}}, "volume": {"metadata": {}}}

_deny(claim) := reasons if {
	# regal ignore:with-outside-test-context
	reasons := volume_claims.deny with input.claims as [claim]
}

test_applies_only_with_claims if {
	volume_claims.applies with input.claims as [_bound]
	not volume_claims.applies with input.claims as []
}

test_bound_delayed_and_owned_claims_pass if {
	_deny(_bound) == set()
	_deny({"name": "db", "binding": "delayed", "object": {}}) == set()
	_deny(object.union(_bound, {"ephemeral": true, "owned": true})) == set()
}

test_missing_claim if _deny({"name": "db", "binding": ""}) == {`persistentvolumeclaim "db" not found`}

test_missing_ephemeral_claim if {
	reasons := _deny({"name": "db", "binding": "", "ephemeral": true})
	reasons == {`waiting for ephemeral volume controller to create the persistentvolumeclaim "db"`}
}

test_lost_claim if {
	reasons := _deny(object.union(_bound, {"object": {"status": {"phase": "Lost"}}}))
	reasons == {`persistentvolumeclaim "db" bound to non-existent persistentvolume "pv"`}
}

test_terminating_claim if {
	reasons := _deny(object.union(_bound, {"object": {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}}))
	reasons == {`persistentvolumeclaim "db" is being deleted`}
}

test_ephemeral_claim_of_another_pod if {
	reasons := _deny(object.union(_bound, {"ephemeral": true, "owned": false}))
	reasons == {`persistentvolumeclaim "db" was not created for this pod (pod is not owner)`}
}

test_unbound_immediate_claim if {
	_deny({"name": "db", "binding": "immediate", "object": {}}) == {"pod has unbound immediate PersistentVolumeClaims"}
}

test_missing_volume if {
	claim := object.remove(_bound, ["volume"])
	_deny(claim) == {`persistentvolume "pv" not found`}

	reasons := _deny(object.union(claim, {"ephemeral": true, "owned": true}))
	reasons == {"node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"}
}

test_missing_input_passes if count(volume_claims.deny) == 0 with input as {}
