package scheduler.maintenance_drain_test

import data.scheduler.maintenance_drain

_windows := {"firmware": {"spec": {
	"nodeSelector": {"rack": "a"},
	"start": "1970-01-01T02:00:00Z",
	"end": "1970-01-01T03:00:00Z",
}}}

_given(rack, now) := {"now": now, "node": {"metadata": {"labels": {"rack": rack}}}, "params": {"lead_seconds": 3600}}

test_refuses_from_the_lead_time_to_the_end if {
	every now in [3600, 10740] {
		count(maintenance_drain.deny) == 1 with input as _given("a", now) with data.maintenance_windows as _windows
	}
}

test_accepts_other_times_and_other_nodes if {
	every given in [_given("a", 3540), _given("a", 10800), _given("b", 7200)] {
		count(maintenance_drain.deny) == 0 with input as given with data.maintenance_windows as _windows
	}
}

test_exempts_daemon_sets if {
	not maintenance_drain.applies with input as {"owners": [{"kind": "DaemonSet"}]}
	maintenance_drain.applies with input as {}
}
