package scheduler.volume_zone_test

import data.scheduler.volume_zone

_zone := "topology.kubernetes.io/zone"

_region := "topology.kubernetes.io/region"

_beta_zone := "failure-domain.beta.kubernetes.io/zone"

_refused := {"node(s) had no available volume zone"}

_deny(volume_labels, node_labels) := reasons if {
	# regal ignore:with-outside-test-context
	reasons := volume_zone.deny with input as {
		"claims": [{"volume": {"metadata": {"labels": volume_labels}}}],
		"node": {"metadata": {"labels": node_labels}},
	}
}

test_applies_only_to_labelled_volumes if {
	volume_zone.applies with input.claims as [{"volume": {"metadata": {"labels": {_zone: "a"}}}}]
	not volume_zone.applies with input.claims as [{"volume": {"metadata": {"labels": {}}}}, {"binding": "delayed"}]
}

test_node_must_be_in_a_listed_zone if {
	_deny({_zone: "a__b"}, {_zone: "b"}) == set()
	_deny({_zone: "a__b"}, {_zone: "c"}) == _refused
}

test_every_label_must_match if {
	_deny({_zone: "a", _region: "eu"}, {_zone: "a", _region: "us"}) == _refused
	_deny({_zone: "a", _region: "eu"}, {_zone: "a"}) == _refused
}

test_beta_key_falls_back_one_way if {
	_deny({_beta_zone: "a"}, {_zone: "a"}) == set()
	_deny({_beta_zone: "a"}, {_zone: "a", _beta_zone: "b"}) == _refused
	_deny({_zone: "a"}, {_beta_zone: "a"}) == _refused
}

test_node_without_a_place_passes if _deny({_zone: "a"}, {"disk": "ssd"}) == set()

test_malformed_label_demands_nothing if _deny({_zone: "a____b"}, {_zone: "c"}) == set()

test_missing_input_passes if count(volume_zone.deny) == 0 with input as {}
