package scheduler.node_expiry_test

import data.scheduler.node_expiry

_given(spec, annotations) := {
	"now": 0,
	"owners": [{"kind": "Job", "spec": spec}],
	"node": {"metadata": {"annotations": annotations}},
	"params": {"annotation": "expires", "margin_seconds": 300},
}

_hour := {"activeDeadlineSeconds": 3600}

test_refuses_a_node_that_expires_first if {
	reasons := node_expiry.deny with input as _given(_hour, {"expires": "1970-01-01T01:04:59Z"})
	reasons == {"node(s) would expire before the Job ends"}
}

test_accepts_a_node_that_lasts if {
	count(node_expiry.deny) == 0 with input as _given(_hour, {"expires": "1970-01-01T01:05:00Z"})
	count(node_expiry.deny) == 0 with input as _given(_hour, {})
}

test_applies_only_to_jobs_with_a_deadline if {
	node_expiry.applies with input as _given(_hour, {})
	not node_expiry.applies with input as _given({}, {})
	not node_expiry.applies with input as {}
}
