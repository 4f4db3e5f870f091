package scheduler.cronjob_isolation_test

import data.scheduler.cronjob_isolation

_dedicated := {"policy-scheduler/dedicated": "cronjob"}

_given(kinds, labels, dedicated_nodes) := {
	"owners": [{"kind": kind} | some kind in kinds],
	"node": {"metadata": {"labels": labels}},
	"counts": {"dedicated": {"nodes": dedicated_nodes}},
	"params": {"spill": false},
}

_spilling(labels) := object.union(_given(["Job", "CronJob"], labels, 1), {"params": {"spill": true}})

test_dedicated_node_refuses_other_pods if {
	every kinds in [[], ["Job"], ["ReplicaSet", "Deployment"]] {
		cronjob_isolation.deny == {"node(s) were reserved for CronJobs"} with input as _given(kinds, _dedicated, 1)
		count(cronjob_isolation.deny) == 0 with input as _given(kinds, {}, 1)
	}
}

test_dedicated_node_takes_cronjobs_and_daemonsets if {
	every kinds in [["Job", "CronJob"], ["DaemonSet"]] {
		count(cronjob_isolation.deny) == 0 with input as _given(kinds, _dedicated, 1)
	}
}

test_cronjobs_are_confined_while_a_dedicated_node_exists if {
	cronjob_isolation.deny == {"node(s) were not CronJob nodes"} with input as _given(["Job", "CronJob"], {}, 1)
	count(cronjob_isolation.deny) == 0 with input as _given(["Job", "CronJob"], {}, 0)
}

test_only_cronjobs_ask_for_dedicated_nodes if {
	asked := cronjob_isolation.counts with input as _given(["Job", "CronJob"], {}, 0)
	asked == {"dedicated": {"node_selector": {"matchLabels": _dedicated}}}
	not cronjob_isolation.counts with input as _given(["Job"], {}, 0)
}

test_spill_turns_the_rule_into_a_preference if {
	count(cronjob_isolation.deny) == 0 with input as _spilling({})
	not cronjob_isolation.score with input as _spilling({})
	cronjob_isolation.score == 100 with input as _spilling(_dedicated)
}

test_missing_input_passes if count(cronjob_isolation.deny) == 0 with input as {}

test_another_groups_kind_has_no_right_to_a_dedicated_node if {
	every kind in ["CronJob", "DaemonSet"] {
		given := object.union(_given([], _dedicated, 1), {"owners": [{"kind": kind, "api_version": "example.com/v1"}]})
		cronjob_isolation.deny == {"node(s) were reserved for CronJobs"} with input as given
	}
}

test_waits_for_a_dedicated_pool_at_size_zero if {
	given := object.union(_given(["Job", "CronJob"], {}, 0), {"pools": [{"name": "cron", "labels": _dedicated}]})
	cronjob_isolation.deny == {"node(s) were not CronJob nodes"} with input as given
}
