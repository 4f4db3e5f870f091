package scheduler.volume_restrictions_test

import data.scheduler.volume_restrictions

_taken := {"node(s) had no available disk"}

_disk(kind, read_only) := {"kind": kind, "id": "d", "read_only": read_only, "monitors": ["a", "b"]}

_claim(mode, users) := {"users": users, "object": {"spec": {"accessModes": [mode]}}}

_deny(wanted, used) := reasons if {
	# regal ignore:with-outside-test-context
	reasons := volume_restrictions.deny with input as {"disks": [wanted], "used_disks": [used]}
}

test_applies_to_claims_and_disks if {
	volume_restrictions.applies with input as {"claims": [{}], "disks": []}
	volume_restrictions.applies with input as {"claims": [], "disks": [{}]}
	not volume_restrictions.applies with input as {"claims": [], "disks": []}
}

test_only_readers_share if {
	every kind in ["gcePersistentDisk", "iscsi", "rbd"] {
		_deny(_disk(kind, true), _disk(kind, true)) == set()
		_deny(_disk(kind, false), _disk(kind, true)) == _taken
		_deny(_disk(kind, true), _disk(kind, false)) == _taken
	}
}

test_ebs_is_never_shared if _deny(_disk("awsElasticBlockStore", true), _disk("awsElasticBlockStore", true)) == _taken

test_other_kind_or_id_passes if {
	disk := _disk("iscsi", false)
	_deny(disk, _disk("gcePersistentDisk", false)) == set()
	_deny(disk, object.union(disk, {"id": "e"})) == set()
}

test_rbd_clashes_only_through_a_shared_monitor if {
	disk := _disk("rbd", false)
	_deny(disk, object.union(disk, {"monitors": ["b", "c"]})) == _taken
	_deny(disk, object.union(disk, {"monitors": ["c"]})) == set()
}

test_exclusive_claim_in_use if {
	claim := _claim("ReadWriteOncePod", 1)
	reasons := volume_restrictions.deny with input.claims as [claim]
	reasons == {concat("", [
		"node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode ",
		"already in-use by another pod",
	])}
}

test_free_or_shareable_claims_pass if {
	claims := [_claim("ReadWriteOncePod", 0), _claim("ReadWriteOnce", 2)]
	count(volume_restrictions.deny) == 0 with input.claims as claims
}

test_taken_disk_comes_first if {
	claim := _claim("ReadWriteOncePod", 1)
	disk := _disk("iscsi", false)
	volume_restrictions.deny == _taken with input as {"claims": [claim], "disks": [disk], "used_disks": [disk]}
}

test_missing_input_passes if count(volume_restrictions.deny) == 0 with input as {}
