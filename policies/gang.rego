# METADATA
# description: Pods with one policy-scheduler/gang label, or of one PodGroup, are bound together or not at all.
# custom:
#   order: 7
#   preempt: false
package scheduler.gang

applies if _name

# regal ignore:rule-name-repeats-package
gang := object.union_n([{"name": _name, "min": _usable_min}, _within, _prefer_within, _hold, _evict, _part])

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

deny contains sprintf("the annotation %s must be the key of a node label", [name]) if {
	some name in ["policy-scheduler/gang-within", "policy-scheduler/gang-part-within"]
	trim_space(input.pod.metadata.annotations[name]) != ""
	not _is_label_key(trim_space(input.pod.metadata.annotations[name]))
}

deny contains "the annotation policy-scheduler/gang-prefer-within must list up to 8 keys of node labels" if {
	input.pod.metadata.annotations["policy-scheduler/gang-prefer-within"]
	_prefer_within == {}
}

deny contains "the annotation policy-scheduler/gang-evict must be whole" if {
	trim_space(input.pod.metadata.annotations["policy-scheduler/gang-evict"]) != "whole"
}

deny contains "the annotation policy-scheduler/gang-part-min must be a whole number of at least 1" if {
	_part_name
	not _part_min
}

deny contains "the annotations of a gang's part need a name in policy-scheduler/gang-part" if {
	not _part_name
	some name in ["policy-scheduler/gang-part-min", "policy-scheduler/gang-part-within"]
	input.pod.metadata.annotations[name]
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

_min := _whole_number(input.pod.metadata.annotations["policy-scheduler/gang-min"]) if _labelled

_min := max([1, input.pod_group.min_count]) if not _labelled

# A member with an unusable annotation is refused above. The gang rule must not fail for it, since it counts if
# it is bound already, and a pod whose gang is unknown is never evicted.
default _usable_min := 1

_usable_min := _min if _min >= 1

default _within := {}

_within := _within_label(input.pod.metadata.annotations["policy-scheduler/gang-within"]) if {
	input.pod.metadata.annotations["policy-scheduler/gang-within"]
} else := {"within": input.pod_group.topology_keys[0]} if {
	not _labelled
}

default _prefer_within := {}

_prefer_within := {"prefer_within": labels} if {
	labels := regex.find_n(`[^,\s]+`, input.pod.metadata.annotations["policy-scheduler/gang-prefer-within"], -1)
	count(labels) <= 8
	every label in labels {
		_is_label_key(label)
	}
}

default _evict := {}

_evict := {"evict": "whole"} if trim_space(input.pod.metadata.annotations["policy-scheduler/gang-evict"]) == "whole"

_evict := {"evict": "whole"} if {
	not _labelled
	input.pod_group.disrupt_all
}

default _part := {}

_part := {"part": object.union({"name": _part_name, "min": _part_min}, _within_label(_part_within))}

_part_name := name if {
	name := trim_space(input.pod.metadata.annotations["policy-scheduler/gang-part"])
	name != ""
}

_part_min := _whole_number(input.pod.metadata.annotations["policy-scheduler/gang-part-min"]) if {
	input.pod.metadata.annotations["policy-scheduler/gang-part-min"]
} else := 1 if {
	not input.pod.metadata.annotations["policy-scheduler/gang-part-min"]
}

default _part_within := ""

_part_within := input.pod.metadata.annotations["policy-scheduler/gang-part-within"]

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

_whole_number(text) := to_number(digits) if {
	[[_, digits]] := regex.find_all_string_submatch_n(`^\s*0*([1-9][0-9]{0,8})\s*$`, text, 1)
}

_within_label(text) := {"within": trim_space(text)} if {
	_is_label_key(trim_space(text))
} else := {}

_is_label_key(text) if {
	count(text) <= 253
	regex.match(`^(([a-z0-9]+[-]*)*[a-z0-9](\.([a-z0-9]+[-]*)*[a-z0-9])*/)?([[:alnum:]][-.\w]{0,61})?[[:alnum:]]$`, text)
}
