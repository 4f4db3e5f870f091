# METADATA
# description: Keeps in place the pods that a move would harm, and those that opt out. It asks for no move.
# custom:
#   params:
#     # Each keeps one sort of pod in place while it is true.
#     keep_only_replica: true
#     keep_jobs: true
#     keep_gangs: true
#     keep_local_data: true
#     keep_system_critical: true
#     keep_opted_out: true
package scheduler.movable

deny_move contains "the pod is its workload's only replica" if {
	input.params.keep_only_replica
	input.owners[0].kind != "Job"
	input.owners[0].replicas == 1
}

deny_move contains "the pod belongs to a Job" if {
	input.params.keep_jobs
	input.owners[0].kind == "Job"
}

deny_move contains "the pod is in a gang" if {
	input.params.keep_gangs
	input.victim.gang != ""
}

deny_move contains sprintf("the pod has local data in volume %s", [volume.name]) if {
	input.params.keep_local_data
	some volume in input.pod.spec.volumes
	some kind in ["emptyDir", "hostPath"]
	volume[kind]
}

# Such a volume is on one node at a time, so the replacement could not start elsewhere.
deny_move contains sprintf("the pod shares the ReadWriteOnce claim %s with another pod", [claim.name]) if {
	input.params.keep_local_data
	some claim in input.claims
	claim.users > 0
	claim.volume.spec.accessModes == ["ReadWriteOnce"]
}

# Only the two system priority classes go this high.
deny_move contains "the pod is system-critical" if {
	input.params.keep_system_critical
	input.pod.spec.priority >= 2000000000
}

deny_move contains sprintf("the pod has the annotation %s", [name]) if {
	input.params.keep_opted_out
	some name in _opt_outs
}

# Karpenter also takes a duration.
_opt_outs contains "karpenter.sh/do-not-disrupt" if {
	input.pod.metadata.annotations["karpenter.sh/do-not-disrupt"] != "false"
}

_opt_outs contains "karpenter.sh/do-not-evict" if {
	input.pod.metadata.annotations["karpenter.sh/do-not-evict"] == "true"
}

_opt_outs contains "cluster-autoscaler.kubernetes.io/safe-to-evict" if {
	input.pod.metadata.annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"] == "false"
}

_opt_outs contains "descheduler.alpha.kubernetes.io/prefer-no-eviction" if {
	input.pod.metadata.annotations["descheduler.alpha.kubernetes.io/prefer-no-eviction"]
}
