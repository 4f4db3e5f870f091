# METADATA
# description: A pod is not evicted in its first minutes, nor while it asks not to be disrupted.
# custom:
#   params:
#     minutes: 10
package scheduler.min_run_time

# start_time is 0 until the kubelet takes a pod up, so a pod that has not started has nothing to lose.
deny_eviction contains "node(s) had a pod within its minimum run time" if {
	input.victim.start_time > 0
	input.now < input.victim.start_time + (input.params.minutes * 60)
}

deny_eviction contains "node(s) had a pod marked karpenter.sh/do-not-disrupt" if {
	input.victim.annotations["karpenter.sh/do-not-disrupt"] == "true"
}
