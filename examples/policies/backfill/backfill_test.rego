package scheduler.backfill_test

import data.scheduler.backfill

_params := {"holds": 1, "default_run_time": 1000}

_member(ahead) := {
	"pod": {"metadata": {"labels": {"policy-scheduler/gang": "train"}}},
	"holds_ahead": ahead,
	"params": _params,
}

test_only_the_oldest_gang_holds if {
	backfill.gang == {"name": "train", "min": 1, "hold": true} with input as _member(0)
	backfill.gang == {"name": "train", "min": 1, "hold": false} with input as _member(1)
}

test_the_shortest_goes_first if {
	backfill.queue_rank == -5400 with input.pod.metadata.annotations as {"policy-scheduler/run-time": "1h30m"}
	backfill.queue_rank == -60 with input.pod.spec.activeDeadlineSeconds as 60
	backfill.queue_rank == -1800 with input.pod.metadata.annotations as {"policy-scheduler/run-time": " 0.5h"}
	backfill.queue_rank == -600 with input.owners as [{"kind": "Job", "spec": {"activeDeadlineSeconds": 600}}]
	backfill.queue_rank == -1000 with input.params as _params
}

test_missing_input if {
	not backfill.gang with input as {}
	not backfill.queue_rank with input as {}
}
