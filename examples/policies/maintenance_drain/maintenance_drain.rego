# METADATA
# description: Pods leave a node before its MaintenanceWindow, and none starts there until that ends.
# custom:
#   move: true
#   preempt: false
#   params:
#     lead_seconds: 3600
package scheduler.maintenance_drain

applies if not _in_daemon_set

deny contains sprintf("node(s) were due for maintenance window %s", [name]) if {
	some name, window in data.maintenance_windows
	_selects_node(window.spec.nodeSelector)
	input.now >= _seconds(window.spec.start) - input.params.lead_seconds
	input.now < _seconds(window.spec.end)
}

_in_daemon_set if input.owners[0].kind == "DaemonSet"

_selects_node(selector) if {
	every key, value in selector {
		input.node.metadata.labels[key] == value
	}
}

_seconds(text) := time.parse_rfc3339_ns(text) / 1000000000
