package scheduler.gang_test

import data.scheduler.gang

_unusable := {"the annotation policy-scheduler/gang-min must be a whole number of at least 1"}

_member(minimum) := {"metadata": {
	"labels": {"policy-scheduler/gang": "train"},
	"annotations": {"policy-scheduler/gang-min": minimum},
}}

test_applies_only_with_a_name if {
	gang.applies with input.pod as _member("3")
	not gang.applies with input.pod.metadata.labels as {"policy-scheduler/gang": ""}
	not gang.applies with input as {}
}

test_minimum_is_read if {
	every minimum in ["3", "003", " 3\n"] {
		pod := _member(minimum)
		gang.gang == {"name": "train", "min": 3} with input.pod as pod
		count(gang.deny) == 0 with input.pod as pod
	}
}

test_unusable_minimum_is_refused_but_counts if {
	every minimum in ["", "0", "-1", "2.5", "1e3", "three", "99999999999999999999"] {
		pod := _member(minimum)
		gang.deny == _unusable with input.pod as pod
		gang.gang == {"name": "train", "min": 1} with input.pod as pod
	}
}

test_missing_minimum_is_refused if {
	gang.deny == _unusable with input.pod.metadata.labels as {"policy-scheduler/gang": "train"}
}

test_pod_group_is_a_gang if {
	group := {"name": "g", "found": true, "min_count": 3}
	gang.applies with input.pod_group as group
	gang.gang == {"name": "PodGroup/g", "min": 3} with input.pod_group as group
	count(gang.deny) == 0 with input.pod_group as group
}

test_basic_pod_group_is_no_gang if not gang.applies with input.pod_group as {"name": "g", "found": true}

test_missing_pod_group_is_refused_but_counts if {
	group := {"name": "g", "found": false}
	gang.deny == {`podgroup "g" not found`} with input.pod_group as group
	gang.gang == {"name": "PodGroup/g", "min": 1} with input.pod_group as group
}

test_label_beats_the_pod_group if {
	every group in [{"name": "g", "found": true, "min_count": 5}, {"name": "g", "found": false}] {
		both := {"pod": _member("3"), "pod_group": group}
		gang.gang == {"name": "train", "min": 3} with input as both
		count(gang.deny) == 0 with input as both
	}
}

_annotated(annotations) := object.union(_member("3"), {"metadata": {
	"creationTimestamp": "1970-01-01T00:10:30Z",
	"annotations": annotations,
}})

test_domains_are_read if {
	pod := _annotated({"policy-scheduler/gang-within": " zone", "policy-scheduler/gang-prefer-within": "rack, block,"})
	gang.gang == {"name": "train", "min": 3, "within": "zone", "prefer_within": ["rack", "block"]} with input.pod as pod
}

test_holds_once_the_pod_is_old_enough if {
	pod := _annotated({"policy-scheduler/gang-hold-after": "1m30s"})
	gang.gang == {"name": "train", "min": 3} with input as {"pod": pod, "now": 660}
	gang.gang == {"name": "train", "min": 3, "hold": true} with input as {"pod": pod, "now": 720}
}

test_holds_at_once_though_now_is_rounded_down if {
	pod := _annotated({"policy-scheduler/gang-hold-after": "0s"})
	gang.gang.hold with input as {"pod": pod, "now": 600}
}

test_unusable_duration_is_refused if {
	every duration in ["", "10", "-1m", "1 day", "soon"] {
		pod := _annotated({"policy-scheduler/gang-hold-after": duration})
		count(gang.deny) == 1 with input.pod as pod
		gang.gang == {"name": "train", "min": 3} with input.pod as pod
	}
}

test_pod_group_stays_within_its_topology if {
	group := {"name": "g", "found": true, "min_count": 2, "topology_keys": ["rack"]}
	gang.gang == {"name": "PodGroup/g", "min": 2, "within": "rack"} with input.pod_group as group
	gang.gang == {"name": "train", "min": 3} with input as {"pod": _member("3"), "pod_group": group}
}

test_a_gang_may_ask_to_be_evicted_whole if {
	pod := _annotated({"policy-scheduler/gang-evict": "whole"})
	gang.gang.evict == "whole" with input.pod as pod
	gang.gang.evict == "whole" with input.pod_group as {"name": "g", "found": true, "min_count": 3, "disrupt_all": true}
}

test_a_part_has_its_own_minimum_and_domain if {
	workers := _annotated({
		"policy-scheduler/gang-part": "workers",
		"policy-scheduler/gang-part-min": "2",
		"policy-scheduler/gang-part-within": "example.com/rack",
	})
	gang.gang.part == {"name": "workers", "min": 2, "within": "example.com/rack"} with input.pod as workers
	leader := _annotated({"policy-scheduler/gang-part": "leader"})
	gang.gang.part == {"name": "leader", "min": 1} with input.pod as leader
}

test_an_unusable_annotation_is_refused_and_left_out if {
	every more in [
		{"policy-scheduler/gang-within": "no label"},
		{"policy-scheduler/gang-prefer-within": "rack, -"},
		{"policy-scheduler/gang-prefer-within": "a b c d e f g h i"},
		{"policy-scheduler/gang-evict": "all"},
		{"policy-scheduler/gang-part-min": "2"},
		{"policy-scheduler/gang-part": "workers", "policy-scheduler/gang-part-min": "none"},
	] {
		pod := _annotated(more)
		count(gang.deny) == 1 with input.pod as pod
		gang.gang == {"name": "train", "min": 3} with input.pod as pod
	}
}
