# METADATA
# description: Databases stay off spot nodes, unless their data is disposable.
package scheduler.databases

applies if input.pod.metadata.labels.tier == "db"

deny contains "node(s) were spot nodes" if {
	input.node.metadata.labels.pool == "spot"
	not _disposable
}

_disposable if input.pod.metadata.labels.environment in {"dev", "test"}
