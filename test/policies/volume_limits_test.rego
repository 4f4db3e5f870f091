package scheduler.volume_limits_test

import data.scheduler.volume_limits

_deny(driver) := reasons if {
	# regal ignore:with-outside-test-context
	reasons := volume_limits.deny with input.attachments as {"disk.example": driver}
}

test_applies_to_claims_and_disks if {
	volume_limits.applies with input as {"claims": [{}], "disks": []}
	volume_limits.applies with input as {"claims": [], "disks": [{}]}
	not volume_limits.applies with input as {"claims": [], "disks": [], "pod": {"spec": {"volumes": [{"csi": {}}]}}}
}

test_applies_to_other_in_tree_volumes if {
	every kind in ["azureDisk", "azureFile", "cinder", "portworxVolume", "vsphereVolume"] {
		volume_limits.applies with input.pod.spec.volumes as [{"emptyDir": {}}, {kind: {}}]
	}
}

test_last_slot_passes if _deny({"in_use": 1, "new": 2, "limit": 3}) == set()

test_one_too_many if _deny({"in_use": 2, "new": 2, "limit": 3}) == {"node(s) exceed max volume count"}

test_limit_of_zero if _deny({"in_use": 0, "new": 1, "limit": 0}) == {"node(s) exceed max volume count"}

test_adding_nothing_passes_an_overfull_node if _deny({"in_use": 5, "new": 0, "limit": 3}) == set()

test_no_limit_passes if _deny({"in_use": 500, "new": 1}) == set()

test_required_driver_must_be_installed if {
	_deny({"required": true, "installed": false}) == {"disk.example CSI driver is not installed on the node"}
	_deny({"required": true, "installed": true}) == set()
	_deny({"required": false, "installed": false}) == set()
}

test_missing_input_passes if count(volume_limits.deny) == 0 with input as {}
