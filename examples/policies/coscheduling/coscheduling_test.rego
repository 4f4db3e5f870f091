package scheduler.coscheduling_test

import data.scheduler.coscheduling

_groups := {"ml/train": {"spec": {"minMember": 4}}, "ml/loose": {"spec": {}}}

_member(namespace, name) := {"pod": {"metadata": {
	"namespace": namespace,
	"labels": {"scheduling.x-k8s.io/pod-group": name},
}}}

test_takes_the_minimum_from_the_group if {
	gang := coscheduling.gang with input as _member("ml", "train") with data.coscheduling_groups as _groups
	gang == {"name": "coscheduling/train", "min": 4}
	count(coscheduling.deny) == 0 with input as _member("ml", "train") with data.coscheduling_groups as _groups
}

test_a_group_without_a_minimum_needs_one_pod if {
	coscheduling.gang.min == 1 with input as _member("ml", "loose") with data.coscheduling_groups as _groups
}

test_refuses_a_pod_whose_group_is_in_another_namespace if {
	reasons := coscheduling.deny with input as _member("web", "train") with data.coscheduling_groups as _groups
	reasons == {`podgroup "train" not found`}
}

test_applies_only_to_members if {
	coscheduling.applies with input as _member("ml", "train")
	not coscheduling.applies with input as _member("ml", "")
	not coscheduling.applies with input as {}
}
