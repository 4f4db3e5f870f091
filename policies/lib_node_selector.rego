# METADATA
# description: Matches nodes against node selectors, as pods and persistent volumes spell them.
package lib.node_selector

# METADATA
# description: True if the node matches any term of a NodeSelector.
matches(selector, node) if {
	some term in selector.nodeSelectorTerms
	matches_term(term, node)
}

# METADATA
# description: True if the node meets every requirement of the term. An empty term matches nothing.
matches_term(term, node) if {
	expressions := object.get(term, "matchExpressions", [])
	fields := object.get(term, "matchFields", [])
	count(expressions) + count(fields) > 0

	every expression in expressions {
		_meets(node.metadata.labels, expression.key, expression)
	}

	# Spelling out node.metadata.name would make every node a case of its own,
	# even for pods that name no field.
	every field in fields {
		field.key == "metadata.name"
		_meets(node.metadata, trim_prefix(field.key, "metadata."), field)
	}
}

_meets(entries, key, requirement) if {
	requirement.operator == "In"
	entries[key] in requirement.values
}

_meets(entries, key, requirement) if {
	requirement.operator == "NotIn"
	count(requirement.values) > 0
	not object.get(entries, key, null) in requirement.values
}

_meets(entries, key, requirement) if {
	requirement.operator == "Exists"
	entries[key]
}

_meets(entries, key, requirement) if {
	requirement.operator == "DoesNotExist"
	not entries[key]
}

_meets(entries, key, requirement) if {
	requirement.operator == "Gt"
	[bound] := requirement.values
	_int64(entries[key]) > _int64(bound)
}

_meets(entries, key, requirement) if {
	requirement.operator == "Lt"
	[bound] := requirement.values
	_int64(entries[key]) < _int64(bound)
}

_int64(text) := number if {
	[[_, sign, digits]] := regex.find_all_string_submatch_n(`^(?:\+|(-))?0*([0-9]{1,19})$`, text, 1)
	number := to_number(concat("", [sign, digits]))
	number >= -9223372036854775808
	number <= 9223372036854775807
}
