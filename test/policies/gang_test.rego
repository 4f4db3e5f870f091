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
