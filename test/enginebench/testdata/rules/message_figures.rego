# METADATA
# description: The reason gives the figures of the pod and the node.
package scheduler.message_figures

deny contains sprintf("node(s) lacked %d millicores", [lack]) if {
	lack := (input.requested.cpu + input.requests.cpu) - (input.allocatable.cpu / 4)
	lack > 0
}
