# METADATA
# description: A cordoned node takes only pods that tolerate the cordon.
# custom:
#   order: 10
#   preempt: false
#   stock: true
package scheduler.unschedulable

import data.lib.tolerations

deny contains "node(s) were unschedulable" if {
	input.node.spec.unschedulable
	not _tolerates_cordon
}

_tolerates_cordon if tolerations.tolerate(input.pod.spec.tolerations, {
	"key": "node.kubernetes.io/unschedulable",
	"effect": "NoSchedule",
})
