package scheduler.max_replicas_test

import data.scheduler.max_replicas

_given(annotations, answer) := {
	"pod": {"metadata": {"annotations": annotations}},
	"owners": [{"kind": "ReplicaSet", "selector": {"matchLabels": {"app": "web"}}}],
	"counts": {"replicas": object.union({"on_node": 0, "here": 0, "has_domain": true}, answer)},
	"params": {"per_node": 2, "per_zone": 0, "annotation_prefix": "max_", "zone_label": "zone", "kinds": ["ReplicaSet"]},
}

test_node_limit if {
	count(max_replicas.deny) == 0 with input as _given({}, {"on_node": 1, "here": 99})
	max_replicas.deny == {"node(s) had the most replicas allowed on a node"} with input as _given({}, {"on_node": 2})
	count(max_replicas.deny) == 0 with input as _given({"max_per_node": "0"}, {"on_node": 2})
}

test_zone_limit if {
	count(max_replicas.deny) == 0 with input as _given({"max_per_zone": "3"}, {"here": 2})
	reasons := max_replicas.deny with input as _given({"max_per_zone": "3"}, {"here": 3})
	reasons == {"node(s) had the most replicas allowed in a zone"}
}

test_only_a_zone_limit_needs_a_zone if {
	count(max_replicas.deny) == 0 with input as _given({}, {"has_domain": false})
	max_replicas.deny == {"node(s) had no zone"} with input as _given({"max_per_zone": "3"}, {"has_domain": false})
}

test_counts_the_owners_pods if {
	asked := max_replicas.counts.replicas with input as _given({}, {})
	asked == {"selector": {"matchLabels": {"app": "web"}}, "topology_key": "zone"}
}

test_applies_only_to_the_listed_kinds if {
	max_replicas.applies with input as _given({}, {})
	not max_replicas.applies with input as object.union(_given({}, {}), {"owners": [{"kind": "DaemonSet"}]})
	not max_replicas.applies with input as {}
}
