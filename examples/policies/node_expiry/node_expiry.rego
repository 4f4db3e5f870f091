# METADATA
# description: A Job's pod does not start on a node that expires before the Job's deadline could pass.
# custom:
#   preempt: false
#   params:
#     annotation: example.com/expires-at
#     margin_seconds: 300
package scheduler.node_expiry

applies if _run_seconds

deny contains "node(s) would expire before the Job ends" if {
	expires := time.parse_rfc3339_ns(input.node.metadata.annotations[input.params.annotation]) / 1000000000
	expires < (input.now + _run_seconds) + input.params.margin_seconds
}

_run_seconds := job.spec.activeDeadlineSeconds if {
	job := input.owners[0]
	job.kind == "Job"
}
