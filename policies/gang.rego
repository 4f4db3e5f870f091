# METADATA
# description: Pods with one policy-scheduler/gang label, or of one PodGroup, are bound together or not at all.
# custom:
#   order: 7
#   preempt: false
package scheduler.gang

applies if _name

# regal ignore:rule-name-repeats-package
gang := object.union_n([{"name": _name, "min": _usable_min}, _within, _prefer_within, _hold])

deny contains "the annotation policy-scheduler/gang-min must be a whole number of at least 1" if {
	_labelled
	not _min
}

deny contains sprintf("podgroup %q not found", [input.pod_group.name]) if {
	not _labelled
	input.pod_group.found == false
}

deny contains "the annotation policy-scheduler/gang-hold-after must be a duration such as 0s, 10m or 1h30m" if {
	input.pod.metadata.annotations["policy-scheduler/gang-hold-after"]
	not _hold_after_ns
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

# A member whose minimum is unusable is refused above, yet counts if it is bound already.
default _usable_min := 1

_usable_min := _min if _min >= 1

default _within := {}

_within := {"within": trim_space(input.pod.metadata.annotations["policy-scheduler/gang-within"])} if {
	input.pod.metadata.annotations["policy-scheduler/gang-within"]
} else := {"within": input.pod_group.topology_keys[0]} if {
	not _labelled
}

default _prefer_within := {}

_prefer_within := {"prefer_within": regex.find_n(`[^,\s]+`, labels, -1)} if {
	labels := input.pod.metadata.annotations["policy-scheduler/gang-prefer-within"]
}

default _hold := {}

_hold := {"hold": true} if _hold_after_ns == 0

_hold := {"hold": true} if {
	due := time.parse_rfc3339_ns(input.pod.metadata.creationTimestamp) + _hold_after_ns
	input.now * 1000000000 >= due
}

_hold_after_ns := time.parse_duration_ns(text) if {
	text := trim_space(input.pod.metadata.annotations["policy-scheduler/gang-hold-after"])
	regex.match(`^(0|([0-9]{1,5}(\.[0-9]+)?(ms|s|m|h)){1,4})$`, text)
}
