# METADATA
# description: A pod must end before its node retires.
package scheduler.retiring

deny contains "node(s) retired too soon" if {
	retire := time.parse_rfc3339_ns(input.node.metadata.annotations["example.com/retire-at"])
	start := time.parse_rfc3339_ns("2030-01-01T00:00:00Z")
	start + time.parse_duration_ns(input.pod.metadata.annotations["example.com/runtime"]) > retire
}
