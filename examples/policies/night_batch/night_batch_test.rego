package scheduler.night_batch_test

import data.scheduler.night_batch

_refused := {"node(s) were closed to batch pods at this hour"}

_given(moment, opens, closes) := {
	"pod": {"metadata": {"labels": {"workload": "batch"}}},
	"now": time.parse_rfc3339_ns(moment) / 1000000000,
	"params": {"label": "workload", "value": "batch", "time_zone": "Europe/Berlin", "opens": opens, "closes": closes},
}

test_open_at_night if {
	every moment in ["2026-01-15T22:00:00+01:00", "2026-01-16T05:59:00+01:00", "2026-07-15T22:00:00+02:00"] {
		count(night_batch.deny) == 0 with input as _given(moment, 22, 6)
	}
}

test_closed_by_day if {
	every moment in ["2026-01-15T21:59:00+01:00", "2026-01-16T06:00:00+01:00", "2026-07-15T06:00:00+02:00"] {
		night_batch.deny == _refused with input as _given(moment, 22, 6)
	}
}

test_a_window_within_one_day if {
	count(night_batch.deny) == 0 with input as _given("2026-01-15T01:00:00+01:00", 1, 5)
	night_batch.deny == _refused with input as _given("2026-01-15T23:00:00+01:00", 1, 5)
}

test_applies_only_to_batch_pods if {
	night_batch.applies with input as _given("2026-01-15T12:00:00Z", 22, 6)
	not night_batch.applies with input as {}
}
