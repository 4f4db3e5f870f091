# METADATA
# description: A node or a zone runs at most so many replicas of one workload.
# custom:
#   preempt: false
#   params:
#     # 0 is no limit. The pod annotations <prefix>per_node and <prefix>per_zone override these.
#     per_node: 2
#     per_zone: 0
#     annotation_prefix: example.com/max_replicas_
#     zone_label: topology.kubernetes.io/zone
#     kinds: [ReplicaSet, StatefulSet]
package scheduler.max_replicas

applies if input.owners[0].kind in input.params.kinds

counts := {"replicas": {"selector": input.owners[0].selector, "topology_key": input.params.zone_label}}

deny contains "node(s) had the most replicas allowed on a node" if {
	input.counts.replicas.on_node >= _limit("per_node")
}

deny contains "node(s) had the most replicas allowed in a zone" if {
	input.counts.replicas.here >= _limit("per_zone")
}

deny contains "node(s) had no zone" if {
	_limit("per_zone")
	input.counts.replicas.has_domain == false
}

_limit(name) := limit if {
	annotation := concat("", [input.params.annotation_prefix, name])
	limit := to_number(object.get(input.pod.metadata.annotations, annotation, input.params[name]))
	limit > 0
}
