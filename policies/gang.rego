# METADATA
# description: Pods with one policy-scheduler/gang label, or of one PodGroup, are bound together or not at all.
# custom:
#   order: 7
package scheduler.gang

applies if _name

# A member whose minimum is unusable is refused below, yet counts if it is bound already.
# regal ignore:rule-name-repeats-package
gang := {"name": _name, "min": _min} if {
	_min
} else := {"name": _name, "min": 1}

deny contains "the annotation policy-scheduler/gang-min must be a whole number of at least 1" if {
	_labelled
	not _min
}

deny contains sprintf("podgroup %q not found", [input.pod_group.name]) if {
	not _labelled
	input.pod_group.found == false
}

_labelled if input.pod.metadata.labels["policy-scheduler/gang"] != ""

# No label value has a slash, so a label and a PodGroup never name the same gang.
_name := input.pod.metadata.labels["policy-scheduler/gang"] if {
	_labelled
} else := concat("/", ["PodGroup", input.pod_group.name]) if {
	not _basic_pod_group
}

# The pods of a PodGroup without a gang policy are placed one by one.
_basic_pod_group if {
	input.pod_group.found
	not input.pod_group.min_count
}

_min := to_number(digits) if {
	_labelled
	text := input.pod.metadata.annotations["policy-scheduler/gang-min"]
	[[_, digits]] := regex.find_all_string_submatch_n(`^\s*0*([1-9][0-9]{0,8})\s*$`, text, 1)
}

_min := max([1, input.pod_group.min_count]) if not _labelled
