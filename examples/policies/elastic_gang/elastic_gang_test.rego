package scheduler.elastic_gang_test

import data.scheduler.elastic_gang

_job(name, minimum) := {"kind": "Job", "name": name, "uid": name, "annotations": {"min": minimum}}

_given(running) := {
	"owners": [_job("new", "2")],
	"victim": {"owners": [_job("old", "3")]},
	"counts": {"running": {"groups": running}},
	"params": {"annotation": "min"},
}

test_the_annotation_is_the_minimum if {
	elastic_gang.gang == {"name": "new", "min": 2} with input as _given({})
	not elastic_gang.applies with input as {"owners": [_job("new", "two")], "params": {"annotation": "min"}}
}

test_only_spare_pods_go_and_only_for_needed_ones if {
	elastic_gang.allow_eviction with input as _given({"old": 4, "new": 1})
	not elastic_gang.allow_eviction with input as _given({"old": 3, "new": 1})
	not elastic_gang.allow_eviction with input as _given({"old": 4, "new": 2})
}

test_growth_goes_last if {
	not elastic_gang.queue_rank with input as _given({"new": 1})
	elastic_gang.queue_rank < 0 with input as _given({"new": 2})
}

test_missing_input if {
	not elastic_gang.applies with input as {}
	not elastic_gang.allow_eviction with input as {}
}
