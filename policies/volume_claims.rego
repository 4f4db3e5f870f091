# METADATA
# description: A pod waits until each of its claims exists, is its to use, and is bound or waits for a consumer.
# custom:
#   order: 5
#   preempt: false
#   stock: true
package scheduler.volume_claims

applies if count(input.claims) > 0

deny contains _problem(claim) if some claim in input.claims

# No reason names the pod: reading its name would keep waiting pods from sharing a verdict.
_problem(claim) := reason if {
	claim.binding == ""
	claim.ephemeral
	reason := sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", [claim.name])
} else := reason if {
	claim.binding == ""
	reason := sprintf("persistentvolumeclaim %q not found", [claim.name])
} else := reason if {
	claim.object.status.phase == "Lost"
	names := [claim.name, object.get(claim.object.spec, "volumeName", "")]
	reason := sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", names)
} else := reason if {
	claim.object.metadata.deletionTimestamp
	reason := sprintf("persistentvolumeclaim %q is being deleted", [claim.name])
} else := reason if {
	claim.ephemeral
	not claim.owned
	reason := sprintf("persistentvolumeclaim %q was not created for this pod (pod is not owner)", [claim.name])
} else := "pod has unbound immediate PersistentVolumeClaims" if {
	claim.binding == "immediate"
} else := reason if {
	claim.binding == "bound"
	not claim.volume
	not claim.ephemeral
	reason := sprintf("persistentvolume %q not found", [claim.object.spec.volumeName])
} else := "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)" if {
	claim.binding == "bound"
	not claim.volume
}
