# METADATA
# description: Pods with one policy-scheduler/gang label are bound together or not at all.
# custom:
#   order: 7
package scheduler.gang

applies if _name != ""

# A member whose minimum is unusable is refused below, yet counts if it is bound already.
# regal ignore:rule-name-repeats-package
gang := {"name": _name, "min": _min} if {
	_min
} else := {"name": _name, "min": 1}

deny contains "the annotation policy-scheduler/gang-min must be a whole number of at least 1" if not _min

_name := input.pod.metadata.labels["policy-scheduler/gang"]

_min := to_number(digits) if {
	text := input.pod.metadata.annotations["policy-scheduler/gang-min"]
	[[_, digits]] := regex.find_all_string_submatch_n(`^\s*0*([1-9][0-9]{0,8})\s*$`, text, 1)
}
