# METADATA
# description: A workload's pods are moved until no zone has many more of them than another.
# custom:
#   params:
#     topology_key: topology.kubernetes.io/zone
#     max_skew: 1
package scheduler.restore_spread

applies if input.owners[0].selector

counts := {"siblings": {
	"selector": input.owners[0].selector,
	"topology_key": input.params.topology_key,
	"honor_node_affinity": true,
	"honor_taints": true,
}}

# The counts leave out the pod itself.
move contains "its zone has more than its share of the workload" if {
	input.counts.siblings.has_domain
	(input.counts.siblings.here + 1) - input.counts.siblings.min > input.params.max_skew
}
