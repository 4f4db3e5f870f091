# METADATA
# description: Avoid nodes that would be busier than the cluster's mean.
package scheduler.above_average

deny contains "node(s) would be busier than average" if {
	loads := [load.cpu | some load in data.load]
	mean := sum(loads) / count(loads)
	own := object.get(data.load, [input.node.metadata.name, "cpu"], 0)
	own + (input.requests.cpu / input.allocatable.cpu) > mean + 0.2
}
