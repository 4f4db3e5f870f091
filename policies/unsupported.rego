# METADATA
# description: A pod that needs a feature that this scheduler lacks stays pending, and says which.
# custom:
#   order: 1
package scheduler.unsupported

applies if count(_features) > 0

deny contains sprintf("node(s) were not considered: %s are not supported yet", [feature]) if some feature in _features

_features contains "hard topology spread constraints" if {
	some constraint in input.pod.spec.topologySpreadConstraints
	not constraint.whenUnsatisfiable == "ScheduleAnyway"
}

_features contains "required pod affinity terms" if {
	count(input.pod.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution) > 0
}

_features contains "required pod anti-affinity terms" if {
	count(input.pod.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution) > 0
}

_features contains "persistent volume claims" if {
	some volume in input.pod.spec.volumes
	volume.persistentVolumeClaim
}

_features contains "ephemeral volumes" if {
	some volume in input.pod.spec.volumes
	volume.ephemeral
}

_features contains "resource claims" if count(input.pod.spec.resourceClaims) > 0
