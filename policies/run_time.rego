# METADATA
# description: >-
#   A pod runs no longer than its annotation policy-scheduler/run-time says, or else its activeDeadlineSeconds or
#   its Job's. It may then use held room if it ends before the gang can start.
# custom:
#   order: 2000
#   preempt: false
package scheduler.run_time

applies if input.pod.metadata.annotations["policy-scheduler/run-time"]

applies if count(_deadlines) > 0

# regal ignore:rule-name-repeats-package
run_time := _stated if {
	_stated
} else := min(_deadlines)

deny contains "the annotation policy-scheduler/run-time must be a duration such as 90s, 10m or 1h30m" if {
	input.pod.metadata.annotations["policy-scheduler/run-time"]
	not _stated
}

_stated := max([1, ceil(time.parse_duration_ns(text) / 1000000000)]) if {
	text := trim_space(input.pod.metadata.annotations["policy-scheduler/run-time"])
	regex.match(`^([0-9]{1,9}(\.[0-9]+)?m?s|[0-9]{1,7}(\.[0-9]+)?m|[0-9]{1,5}(\.[0-9]+)?h){1,4}$`, text)
}

_deadlines contains input.pod.spec.activeDeadlineSeconds

_deadlines contains input.owners[0].spec.activeDeadlineSeconds if input.owners[0].kind == "Job"
