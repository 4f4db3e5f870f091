package scheduler.volcano_gang_test

import data.scheduler.volcano_gang

_groups := {"ml/train": {"spec": {"minMember": 4}}, "ml/loose": {"spec": {}}}

_member(namespace, name) := {"pod": {"metadata": {
	"namespace": namespace,
	"annotations": {"scheduling.k8s.io/group-name": name},
}}}

test_takes_the_minimum_from_the_group if {
	gang := volcano_gang.gang with input as _member("ml", "train") with data.volcano_groups as _groups
	gang == {"name": "volcano/train", "min": 4}
	count(volcano_gang.deny) == 0 with input as _member("ml", "train") with data.volcano_groups as _groups
}

test_a_group_without_a_minimum_needs_one_pod if {
	volcano_gang.gang.min == 1 with input as _member("ml", "loose") with data.volcano_groups as _groups
}

test_refuses_a_pod_whose_group_is_in_another_namespace if {
	reasons := volcano_gang.deny with input as _member("web", "train") with data.volcano_groups as _groups
	reasons == {`podgroup "train" not found`}
}

test_applies_only_to_members if {
	volcano_gang.applies with input as _member("ml", "train")
	not volcano_gang.applies with input as _member("ml", "")
	not volcano_gang.applies with input as {}
}
