# METADATA
# description: What honor_taints means when no policy in force judges taints.
package scheduler.own_tolerations

import data.lib.tolerations

deny contains "node(s) had untolerated taint(s)" if {
	some taint in input.node.spec.taints
	taint.effect != "PreferNoSchedule"
	not _tolerated(taint)
}

_tolerated(taint) if tolerations.tolerate(input.pod.spec.tolerations, taint)
