package scheduler.unschedulable_test

import data.scheduler.unschedulable

test_cordoned_node_is_refused if {
	unschedulable.deny == {"node(s) were unschedulable"} with input.node.spec.unschedulable as true
}

test_toleration_passes_the_cordon if {
	count(unschedulable.deny) == 0 with input as {
		"node": {"spec": {"unschedulable": true}},
		"pod": {"spec": {"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}},
	}
}

test_ordinary_node_passes if count(unschedulable.deny) == 0 with input as {}
