# METADATA
# description: The pods of a scheduler-plugins PodGroup are bound together or not at all.
# custom:
#   order: 7
#   preempt: false
package scheduler.coscheduling

applies if _name != ""

# The prefix keeps this gang apart from one that another policy gives the same name.
gang := {"name": concat("/", ["coscheduling", _name]), "min": _min}

# Without this, pods that come before their PodGroup would be placed one by one.
deny contains sprintf("podgroup %q not found", [_name]) if not _group

_name := input.pod.metadata.labels["scheduling.x-k8s.io/pod-group"]

_group := data.coscheduling_groups[concat("/", [input.pod.metadata.namespace, _name])]

default _min := 1

_min := max([1, _group.spec.minMember])
