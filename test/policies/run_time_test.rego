package scheduler.run_time_test

import data.scheduler.run_time

_stating(text) := {
	"metadata": {"annotations": {"policy-scheduler/run-time": text}},
	"spec": {"activeDeadlineSeconds": 7},
}

test_the_annotation_goes_first if {
	every text, seconds in {"90s": 90, " 1h30m ": 5400, "1500ms": 2, "0s": 1, "216000s": 216000} {
		pod := _stating(text)
		run_time.applies with input.pod as pod
		run_time.run_time == seconds with input.pod as pod
		count(run_time.deny) == 0 with input.pod as pod
	}
}

test_an_unusable_annotation_is_refused if {
	every text in ["", "90", "-1h", "1d", "999999h"] {
		pod := _stating(text)
		count(run_time.deny) == 1 with input.pod as pod
		run_time.run_time == 7 with input.pod as pod
	}
}

test_the_earlier_deadline_of_the_pod_and_its_job_holds if {
	job := {"kind": "Job", "spec": {"activeDeadlineSeconds": 60}}
	run_time.run_time == 60 with input as {"owners": [job]}
	run_time.run_time == 30 with input as {"owners": [job], "pod": {"spec": {"activeDeadlineSeconds": 30}}}
	not run_time.applies with input.owners as [{"kind": "Other", "spec": {"activeDeadlineSeconds": 60}}]
}

test_missing_input if {
	not run_time.applies with input as {}
	not run_time.run_time with input as {}
	count(run_time.deny) == 0 with input as {}
}
