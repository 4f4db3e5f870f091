package scheduler.team_share_test

import data.scheduler.team_share

_given(team, labels, request) := {
	"pod_namespace": {"metadata": {"labels": {"team": team}}},
	"requests": {"cpu": request},
	"node": {"metadata": {"labels": labels}},
	"counts": {"team": {"total": 4000, "allocatable": 10000}},
	"params": {
		"team_label": "team", "pool_label": "pool", "pool": "shared",
		"resource": "cpu", "percent": 50, "percent_by_team": {"search": 70},
	},
}

test_a_team_may_reach_its_share if {
	count(team_share.deny) == 0 with input as _given("ads", {"pool": "shared"}, 1000)
	count(team_share.deny) == 0 with input as _given("search", {"pool": "shared"}, 3000)
}

test_a_team_may_not_exceed_it if {
	reasons := team_share.deny with input as _given("ads", {"pool": "shared"}, 1001)
	reasons == {"node(s) were in a pool where the team would exceed its share"}
}

test_other_nodes_are_free if count(team_share.deny) == 0 with input as _given("ads", {}, 9000)

test_sums_the_teams_requests_in_the_pool if {
	asked := team_share.counts.team with input as _given("ads", {}, 1)
	asked == {
		"selector": {}, "sum": "cpu",
		"namespace_selector": {"matchLabels": {"team": "ads"}},
		"node_selector": {"matchLabels": {"pool": "shared"}},
	}
}

test_needs_a_team_and_a_request if {
	team_share.applies with input as _given("ads", {}, 1)
	not team_share.applies with input as _given("ads", {}, 0)
	not team_share.applies with input as {}
}
