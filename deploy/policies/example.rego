# METADATA
# description: Pods labelled policy-scheduler/example run only on nodes with the same label. Replace this with your own.
package scheduler.example

applies if input.pod.metadata.labels["policy-scheduler/example"]

deny contains "node(s) lacked the pod's example label" if not _same_label

_same_label if {
	input.node.metadata.labels["policy-scheduler/example"] == input.pod.metadata.labels["policy-scheduler/example"]
}
