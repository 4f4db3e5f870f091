package scheduler.min_run_time_test

import data.scheduler.min_run_time

_given(victim) := {"now": 6000, "victim": victim, "params": {"minutes": 10}}

test_a_young_pod_is_spared if {
	reasons := min_run_time.deny_eviction with input as _given({"start_time": 5401})
	reasons == {"node(s) had a pod within its minimum run time"}
}

test_an_older_or_unstarted_pod_is_not if {
	count(min_run_time.deny_eviction) == 0 with input as _given({"start_time": 5400})
	count(min_run_time.deny_eviction) == 0 with input as _given({"start_time": 0})
}

test_the_annotation_spares_a_pod if {
	reasons := min_run_time.deny_eviction with input as _given({"annotations": {"karpenter.sh/do-not-disrupt": "true"}})
	reasons == {"node(s) had a pod marked karpenter.sh/do-not-disrupt"}
}

test_missing_input if count(min_run_time.deny_eviction) == 0 with input as {}
