package scheduler.nested_quota_test

import data.scheduler.nested_quota

_given(team, victim, used) := {
	"pod": {"metadata": {"labels": {"team": team}}},
	"requests": {"cpu": 1000},
	"victim": {"labels": {"team": victim}, "requests": {"cpu": 1000}},
	"counts": {"used": {"groups": used}},
	"params": {"team_label": "team", "resource": "cpu"},
}

test_a_team_reclaims_its_quota_from_its_own_organisation if {
	nested_quota.allow_eviction with input as _given("speech", "vision", {"vision": 3000, "speech": 1000})
	count(nested_quota.deny_eviction) == 0 with input as _given("speech", "vision", {"vision": 3000, "speech": 1000})
	not nested_quota.allow_eviction with input as _given("speech", "vision", {"vision": 3000, "speech": 2000})
}

test_an_organisation_reclaims_its_quota_for_any_of_its_teams if {
	nested_quota.allow_eviction with input as _given("search", "vision", {"vision": 5000, "search": 1000})
	not nested_quota.allow_eviction with input as _given("search", "vision", {"vision": 5000, "ads": 2000})
}

test_what_a_team_borrows_within_its_organisation_is_safe_from_others if {
	reasons := nested_quota.deny_eviction with input as _given("search", "vision", {"vision": 4000})
	reasons == {"node(s) had pods within their organisation's quota"}
}

test_a_team_within_its_quota_is_safe if {
	reasons := nested_quota.deny_eviction with input as _given("search", "speech", {"vision": 4000, "speech": 2000})
	reasons == {"node(s) had pods within their team's quota"}
}

test_missing_input if {
	not nested_quota.allow_eviction with input as {}
	count(nested_quota.deny_eviction) == 0 with input as {}
}

test_a_leader_reclaims_only_for_a_gang_that_needs_the_resource if {
	every team in ["speech", "search"] {
		leader := json.remove(_given(team, "vision", {"vision": 5000, team: 1000}), ["requests/cpu"])
		not nested_quota.allow_eviction with input as leader
		nested_quota.allow_eviction with input as object.union(leader, {"gang_requests": {"cpu": 1000}})
	}
}

test_a_gang_borrows_by_all_that_it_holds if {
	given := _given("search", "vision", {"vision": 1000})
	count(nested_quota.deny_eviction) == 1 with input as object.union(given, {"victim": {"held": {"cpu": 3000}}})
	count(nested_quota.deny_eviction) == 0 with input as object.union(given, {"victim": {"held": {"cpu": 3001}}})
}
