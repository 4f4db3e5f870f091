# METADATA
# description: A pod goes where its bound volumes can be reached, and its other claims can be matched or provisioned.
# custom:
#   order: 62
#   preempt: false
#   stock: true
package scheduler.volume_binding

applies if count(input.claims) > 0

deny contains "node(s) didn't match PersistentVolume's node affinity" if {
	some fit in input.claim_fits
	fit.binding == "bound"
	not fit.reachable
}

deny contains "node(s) didn't find available persistent volumes to bind" if _unserved

deny contains "node(s) did not have enough free storage" if {
	not _unserved
	some fit in _to_provision
	not fit.has_capacity
}

# The claim is being provisioned for another node.
_unserved if {
	some fit in _to_provision
	not fit.reachable
}

_unserved if {
	some fit in _to_provision
	not fit.provisionable
}

# A list, so that the rule reads only the fields that it tests, and nodes that differ in capacity share a verdict.
_to_provision := [fit |
	some fit in input.claim_fits
	fit.binding == "delayed"
	not fit.matched
]
