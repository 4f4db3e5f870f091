package scheduler.spot_ratio_test

import data.scheduler.spot_ratio

_refused := {"node(s) were spot nodes, and the Deployment has its share of those"}

_given(labels, on_spot, annotations) := {
	"owners": [
		{"kind": "ReplicaSet", "selector": {"matchLabels": {"hash": "1"}}},
		{"kind": "Deployment", "replicas": 5, "annotations": annotations},
	],
	"node": {"metadata": {"labels": labels}},
	"counts": {"spot": {"total": on_spot}},
	"params": {"percent": 50, "annotation": "share", "spot_label": "type", "spot_value": "spot"},
}

test_the_share_rounds_down if {
	count(spot_ratio.deny) == 0 with input as _given({"type": "spot"}, 1, {})
	spot_ratio.score == 100 with input as _given({"type": "spot"}, 1, {})
	spot_ratio.deny == _refused with input as _given({"type": "spot"}, 2, {})
}

test_the_annotation_overrides_the_param if {
	spot_ratio.deny == _refused with input as _given({"type": "spot"}, 0, {"share": "0"})
	count(spot_ratio.deny) == 0 with input as _given({"type": "spot"}, 4, {"share": "100"})
}

test_an_unlabelled_node_is_on_demand if {
	count(spot_ratio.deny) == 0 with input as _given({}, 5, {})
	not spot_ratio.score with input as _given({}, 5, {})
}

test_counts_one_revision_on_spot_nodes if {
	asked := spot_ratio.counts.spot with input as _given({}, 0, {})
	asked == {"selector": {"matchLabels": {"hash": "1"}}, "node_selector": {"matchLabels": {"type": "spot"}}}
}

test_applies_only_to_deployments if {
	spot_ratio.applies with input as _given({}, 0, {})
	not spot_ratio.applies with input as {"owners": [{"kind": "Job"}, {"kind": "CronJob"}]}
	not spot_ratio.applies with input as {}
}
