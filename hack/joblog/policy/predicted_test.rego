package scheduler.predicted_test

import data.scheduler.predicted

_waiting(annotations) := {
	"pod": {"metadata": {"annotations": object.union({"policy-scheduler/run-time": "600s"}, annotations)}},
	"params": {"margin": 2},
}

test_a_waiting_job_is_judged_by_the_last_runs if {
	predicted.queue_rank == -20 with input as _waiting({"last-runs": "10,30"})
	predicted.run_time == 40 with input as _waiting({"last-runs": "10,30"})
}

test_the_estimate_is_the_limit_and_the_default if {
	predicted.queue_rank == -600 with input as _waiting({"last-runs": "9000"})
	predicted.queue_rank == -600 with input as _waiting({})
}

test_a_running_job_has_no_prediction if {
	running := object.union(_waiting({"last-runs": "10"}), {"pod": {"spec": {"nodeName": "n0"}}})
	not predicted.run_time with input as running
}
