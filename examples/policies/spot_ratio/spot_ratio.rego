# METADATA
# description: Each Deployment runs a set share of its replicas on spot nodes, and never more.
# custom:
#   weight: 5
#   preempt: false
#   params:
#     percent: 50
#     # On a Deployment, this overrides percent.
#     annotation: example.com/spot-percent
#     spot_label: karpenter.sh/capacity-type
#     spot_value: spot
package scheduler.spot_ratio

applies if _deployment

# Counting by ReplicaSet keeps a rollout's old pods from using up the new ones' share.
counts := {"spot": {
	"selector": input.owners[0].selector,
	"node_selector": {"matchLabels": {input.params.spot_label: input.params.spot_value}},
}}

deny contains "node(s) were spot nodes, and the Deployment has its share of those" if {
	_spot
	not _within_share
}

score := 100 if _spot

_deployment := input.owners[1] if input.owners[1].kind == "Deployment"

_spot if input.node.metadata.labels[input.params.spot_label] == input.params.spot_value

_percent := to_number(object.get(_deployment, ["annotations", input.params.annotation], input.params.percent))

_within_share if (input.counts.spot.total + 1) * 100 <= _deployment.replicas * _percent
