# METADATA
# description: Large pods go to nodes whose names end in nothing on a list.
package scheduler.no_suffix

unlisted(name) if {
	every suffix in data.prefixes {
		not endswith(name, suffix)
	}
}

deny contains "node(s) were listed" if {
	input.requests.cpu > 60
	not unlisted(input.node.metadata.name)
}
