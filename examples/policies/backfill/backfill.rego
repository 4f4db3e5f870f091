# METADATA
# description: The oldest waiting gang holds room, and the others go shortest first.
# custom:
#   params:
#     # How many gangs may hold room at once.
#     holds: 1
#     # The seconds that a pod is taken to run if it does not say.
#     default_run_time: 31536000
package scheduler.backfill

# The shipped policy names the gang and gives its minimum. This adds only the hold.
gang := {"name": name, "min": 1, "hold": input.holds_ahead < input.params.holds} if {
	name := input.pod.metadata.labels["policy-scheduler/gang"]
	name != ""
}

# A gang that holds room goes before these ranks.
queue_rank := 0 - _seconds

# The run time, as the shipped run_time reads it.
_seconds := time.parse_duration_ns(text) / 1000000000 if {
	text := trim_space(input.pod.metadata.annotations["policy-scheduler/run-time"])
	regex.match(`^([0-9]{1,9}(\.[0-9]+)?m?s|[0-9]{1,7}(\.[0-9]+)?m|[0-9]{1,5}(\.[0-9]+)?h){1,4}$`, text)
} else := min(_deadlines) if {
	count(_deadlines) > 0
} else := input.params.default_run_time

_deadlines contains input.pod.spec.activeDeadlineSeconds

_deadlines contains input.owners[0].spec.activeDeadlineSeconds if input.owners[0].kind == "Job"
