# METADATA
# description: Memory-heavy pods stay off compute nodes, by the instance type's name.
package scheduler.family

_family := split(input.node.metadata.labels["node.kubernetes.io/instance-type"], ".")[0]

deny contains "node(s) were short of memory for their CPUs" if {
	regex.match(`^c\d*$`, _family)
	input.requests.memory / input.requests.cpu > (input.allocatable.memory / input.allocatable.cpu) / 2
}
