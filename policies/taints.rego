# METADATA
# description: Pods stay off nodes whose taints they do not tolerate, and avoid PreferNoSchedule taints.
# custom:
#   order: 20
#   weight: 3
#   normalize: max_reversed
#   preempt: false
#   stock: true
#   params:
#     # Tolerations that a pod gets from the kind of any of its owners.
#     # For a kind outside Kubernetes' own API groups, write Kind.group.
#     implied_tolerations:
#       CronJob:
#       - {key: policy-scheduler/dedicated, value: cronjob, effect: NoSchedule}
package scheduler.taints

import data.lib.owner_kind
import data.lib.tolerations

deny contains "node(s) had untolerated taint(s)" if {
	some taint in input.node.spec.taints
	taint.effect in {"NoSchedule", "NoExecute"}
	not _tolerated(taint)
}

score := count([taint |
	some taint in input.node.spec.taints
	taint.effect == "PreferNoSchedule"
	not _tolerated(taint)
])

_tolerated(taint) if tolerations.tolerate(input.pod.spec.tolerations, taint)

_tolerated(taint) if {
	some owner in input.owners
	some kind in owner_kind.names(owner)
	tolerations.tolerate(input.params.implied_tolerations[kind], taint)
}
