# METADATA
# description: A pod waits until each of its ResourceClaims exists, is its to use, and names classes that exist.
# custom:
#   order: 6
#   preempt: false
#   stock: true
package scheduler.device_claims

applies if count(input.device_claims) > 0

deny contains _problem(claim) if some claim in input.device_claims

deny contains sprintf("request %s: device class %s does not exist", [request.name, request.class]) if {
	some claim in input.device_claims
	not claim.allocated
	some request in claim.requests
	not request.class_found
}

_problem(claim) := sprintf("resourceclaim %q not found", [claim.name]) if {
	not claim.found
} else := sprintf("resourceclaim %q is being deleted", [claim.name]) if {
	claim.terminating
} else := sprintf("resourceclaim %q was not created for this pod (pod is not owner)", [claim.name]) if {
	claim.foreign
} else := sprintf("resourceclaim %q is in use by too many pods", [claim.name]) if {
	claim.full
}
