# METADATA
# description: Large pods run only on audited nodes.
package scheduler.listed_nodes

_audited if {
	some name in data.audited
	name == input.node.metadata.name
}

deny contains "node(s) were not audited" if {
	input.requests.cpu + input.requested.cpu > 500
	not _audited
}
