# METADATA
# description: A pod goes to the zone and region that the labels of its bound volumes name.
# custom:
#   order: 63
#   preempt: false
#   stock: true
package scheduler.volume_zone

applies if count(_wanted) > 0

deny contains "node(s) had no available volume zone" if {
	_node_has_a_place
	some [key, values] in _wanted
	not _place(key) in values
}

# Each label, and the one that stands in for it on a node.
_keys := {
	"topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
	"topology.kubernetes.io/region": "topology.kubernetes.io/region",
	"failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
	"failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}

# A label lists its values joined by __. One with an empty value is malformed, and demands nothing.
_wanted contains [key, values] if {
	some claim in input.claims
	some key, _ in _keys
	values := {trim_space(value) | some value in split(claim.volume.metadata.labels[key], "__")}
	count(values) > 0
	not "" in values
}

# A node with none of the labels is taken to be in a cluster without zones.
_node_has_a_place if {
	some key, _ in _keys
	input.node.metadata.labels[key]
}

_place(key) := object.get(input.node.metadata.labels, key, object.get(input.node.metadata.labels, _keys[key], null))
