package scheduler.team_quota_test

import data.scheduler.team_quota

_given(labels, used) := {
	"pod": {"metadata": {"labels": labels}},
	"requests": {"cpu": 1000},
	"victim": {"labels": {"team": "red"}, "requests": {"cpu": 1000}},
	"counts": {"used": {"groups": used}},
	"params": {"team_label": "team", "resource": "cpu"},
}

test_a_team_reclaims_up_to_its_quota if {
	team_quota.allow_eviction with input as _given({"team": "blue"}, {"red": 3000, "blue": 1000})
	not team_quota.allow_eviction with input as _given({"team": "blue"}, {"red": 3000, "blue": 1001})
}

test_no_reclaim_from_the_same_team_or_without_one if {
	not team_quota.allow_eviction with input as _given({"team": "red"}, {"red": 1000})
	not team_quota.allow_eviction with input as _given({}, {"red": 3000})
}

test_only_a_borrower_loses_pods if {
	count(team_quota.deny_eviction) == 0 with input as _given({"team": "blue"}, {"red": 2001})
	reasons := team_quota.deny_eviction with input as _given({}, {"red": 2000})
	reasons == {"node(s) had pods within their team's quota"}
}

test_no_quota_keeps_a_critical_pod_out if {
	given := object.union(_given({}, {"red": 2000}), {"pod": {"spec": {"priority": 2000001000}}})
	count(team_quota.deny_eviction) == 0 with input as given
}

test_priorities_decide_within_a_team if {
	count(team_quota.deny_eviction) == 0 with input as _given({"team": "red"}, {"red": 1000})
}

test_missing_input if {
	not team_quota.allow_eviction with input as {}
	count(team_quota.deny_eviction) == 0 with input as {}
}

test_a_quota_in_quotes_is_a_number if {
	not team_quota.allow_eviction with input as _given({"team": "blue"}, {"red": 3000})
		with data.quotas as {"blue": "0"}
}

test_a_leader_reclaims_only_for_a_gang_that_needs_the_resource if {
	leader := json.remove(_given({"team": "blue"}, {"red": 3000, "blue": 2000}), ["requests/cpu"])
	not team_quota.allow_eviction with input as leader
	team_quota.allow_eviction with input as object.union(leader, {"gang_requests": {"cpu": 2000}})
}

test_a_gang_borrows_by_all_that_it_holds if {
	given := _given({"team": "blue"}, {"red": 1000})
	count(team_quota.deny_eviction) == 1 with input as object.union(given, {"victim": {"held": {"cpu": 1000}}})
	count(team_quota.deny_eviction) == 0 with input as object.union(given, {"victim": {"held": {"cpu": 1001}}})
}
