# METADATA
# description: Prefers nodes with room, less their measured load, which it finds by searching the data.
package scheduler.searched_load

score := floor(((100 * (1 - load.cpu)) * free) / input.allocatable.cpu) if {
	some name, load in data.load
	name == input.node.metadata.name
	free := (input.allocatable.cpu - input.requested.cpu) - input.requests.cpu
}
