package scheduler.example_test

import data.scheduler.example

_blue := {"metadata": {"labels": {"policy-scheduler/example": "blue"}}}

test_node_with_the_label_is_accepted if {
	example.deny == set() with input as {"pod": _blue, "node": _blue}
}

test_node_without_labels_is_refused if {
	example.deny == {"node(s) lacked the pod's example label"} with input as {"pod": _blue, "node": {}}
}

test_other_pods_are_left_alone if {
	not example.applies with input as {"pod": {}}
}
