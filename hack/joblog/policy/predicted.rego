# METADATA
# description: >-
#   Backfill that judges a waiting job by its user's last jobs. A running job keeps its user's estimate.
#   A prediction can be too short, so a job in held room can delay the gang that holds it.
# custom:
#   params:
#     # A waiting job is taken to run this many times its prediction.
#     margin: 2
package scheduler.predicted

gang := {"name": name, "min": 1, "hold": input.holds_ahead < 1} if {
	name := input.pod.metadata.labels["policy-scheduler/gang"]
}

queue_rank := 0 - _predicted

# The least run_time of all policies holds, and the shipped policy gives the estimate.
run_time := input.params.margin * _predicted if not input.pod.spec.nodeName

_estimate := time.parse_duration_ns(input.pod.metadata.annotations["policy-scheduler/run-time"]) / 1000000000

_predicted := min([_estimate, sum(runs) / count(runs)]) if {
	runs := [to_number(text) | some text in split(input.pod.metadata.annotations["last-runs"], ",")]
	count(runs) > 0
} else := _estimate
