# METADATA
# description: Keep away from apps whose names start with this one's.
package scheduler.app_family

deny contains "node(s) ran a related app" if {
	some n in input.neighbors
	startswith(n.labels.app, concat("", [input.pod.metadata.labels.app, "-"]))
}
