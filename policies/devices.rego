# METADATA
# description: >-
#   A pod goes where its allocated devices are, and where its other ResourceClaims can get theirs.
#   From Kubernetes 1.35, it prefers the nodes that meet the earlier choices of firstAvailable.
# custom:
#   order: 90
#   weight: 2
#   normalize: max
#   preempt: true
#   stock: true
package scheduler.devices

applies if count(input.device_claims) > 0

deny contains _reason

# A firstAvailable list has at most 8 choices.
score := sum([(8 - choice.rank) | some choice in input.device_fit.choices]) if input.kubernetes_version.minor >= 35

_reason := "resourceclaim not available on the node" if {
	not input.device_fit.reachable
} else := "device binding failed" if {
	some claim in input.device_claims
	claim.binding_failed
} else := input.device_fit.error if {
	input.device_fit.error != ""
} else := "cannot allocate all claims" if {
	not input.device_fit.allocatable
}
