# METADATA
# description: No pod starts on a node during its MaintenanceWindow, or shortly before.
# custom:
#   preempt: false
#   params:
#     lead_seconds: 900
package scheduler.maintenance_window

applies if not _in_daemon_set

deny contains sprintf("node(s) were in maintenance window %s", [name]) if {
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
