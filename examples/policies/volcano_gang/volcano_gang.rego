# METADATA
# description: The pods of a Volcano PodGroup are bound together or not at all.
# custom:
#   order: 7
#   preempt: false
package scheduler.volcano_gang

applies if _name != ""

# The prefix keeps this gang apart from one that another policy gives the same name.
gang := {"name": concat("/", ["volcano", _name]), "min": _min}

# Without this, pods that come before their PodGroup would be placed one by one.
deny contains sprintf("podgroup %q not found", [_name]) if not _group

_name := input.pod.metadata.annotations["scheduling.k8s.io/group-name"]

_group := data.volcano_groups[concat("/", [input.pod.metadata.namespace, _name])]

default _min := 1

_min := max([1, _group.spec.minMember])
