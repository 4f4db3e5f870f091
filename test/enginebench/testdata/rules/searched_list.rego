# METADATA
# description: Audited nodes are not filled past two and a half cores.
package scheduler.searched_list

deny contains "node(s) were audited and busy" if {
	input.requests.cpu + input.requested.cpu > 2500
	data.audited[_] == input.node.metadata.name
}
