# METADATA
# description: A pod goes where its allocated devices are, and where its other ResourceClaims can get theirs.
# custom:
#   order: 90
package scheduler.devices

applies if count(input.device_claims) > 0

deny contains _reason

_reason := "resourceclaim not available on the node" if {
	not input.device_fit.reachable
} else := input.device_fit.error if {
	input.device_fit.error != ""
} else := "cannot allocate all claims" if {
	not input.device_fit.allocatable
}
