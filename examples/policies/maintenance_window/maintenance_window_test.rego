package scheduler.maintenance_window_test

import data.scheduler.maintenance_window

_windows := {"firmware": {"spec": {
	"nodeSelector": {"rack": "a"},
	"start": "1970-01-01T01:00:00Z",
	"end": "1970-01-01T02:00:00Z",
}}}

_given(labels, now) := {"now": now, "node": {"metadata": {"labels": labels}}, "params": {"lead_seconds": 900}}

test_refuses_from_the_lead_time_to_the_end if {
	every now in [2700, 7140] {
		reasons := maintenance_window.deny with input as _given({"rack": "a"}, now) with data.maintenance_windows as _windows
		reasons == {"node(s) were in maintenance window firmware"}
	}
}

test_accepts_other_times_and_other_nodes if {
	other_times := [_given({"rack": "a"}, 2640), _given({"rack": "a"}, 7200)]
	other_nodes := [_given({"rack": "b"}, 3600), _given({}, 3600)]
	every given in array.concat(other_times, other_nodes) {
		count(maintenance_window.deny) == 0 with input as given with data.maintenance_windows as _windows
	}
}

test_exempts_daemon_sets if {
	not maintenance_window.applies with input as {"owners": [{"kind": "DaemonSet"}]}
	maintenance_window.applies with input as {}
}
