# METADATA
# description: Nodes labelled policy-scheduler/dedicated=cronjob run the pods of CronJobs, and only those.
# custom:
#   order: 25
#   weight: 10
#   preempt: false
#   params:
#     # With true, CronJob pods prefer the dedicated nodes and may go elsewhere.
#     spill: false
package scheduler.cronjob_isolation

import data.lib.owner_kind

counts := {"dedicated": {"node_selector": {"matchLabels": {"policy-scheduler/dedicated": "cronjob"}}}} if _confined

deny contains "node(s) were reserved for CronJobs" if {
	_dedicated
	not _owned_by("CronJob")
	not _owned_by("DaemonSet")
}

deny contains "node(s) were not CronJob nodes" if {
	_confined
	_pool_exists
	not _dedicated
}

score := 100 if {
	input.params.spill == true
	_owned_by("CronJob")
	_dedicated
}

_dedicated if input.node.metadata.labels["policy-scheduler/dedicated"] == "cronjob"

_pool_exists if input.counts.dedicated.nodes > 0

# An autoscaler can bring back a pool that has no node.
_pool_exists if {
	some pool in input.pools
	pool.labels["policy-scheduler/dedicated"] == "cronjob"
}

_confined if {
	_owned_by("CronJob")
	not input.params.spill == true
}

_owned_by(kind) if {
	some owner in input.owners
	kind in owner_kind.names(owner)
}
