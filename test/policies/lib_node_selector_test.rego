package lib.node_selector_test

import data.lib.node_selector

_node := {"metadata": {"name": "n1", "labels": {
	"zone": "a", "cores": "008", "empty": "", "half": "1.5",
	"huge": "9223372036854775808",
}}}

_label([key, operator, values]) := {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}

_field(key, operator, name) := {"matchFields": [{"key": key, "operator": operator, "values": [name]}]}

test_matching_terms if {
	every term in [
		_label(["zone", "In", ["a", "b"]]),
		_label(["zone", "NotIn", ["b"]]),
		_label(["absent", "NotIn", [""]]),
		_label(["empty", "Exists", []]),
		_label(["absent", "DoesNotExist", []]),
		_label(["cores", "Gt", ["-9"]]),
		_label(["cores", "Lt", ["+10"]]),
		_field("metadata.name", "In", "n1"),
		_field("metadata.name", "NotIn", "n2"),
	] {
		node_selector.matches_term(term, _node)
	}
}

test_terms_that_do_not_match if {
	every term in [
		{},
		_label(["zone", "In", ["b"]]),
		_label(["absent", "In", [""]]),
		_label(["zone", "NotIn", ["a"]]),
		_label(["zone", "NotIn", []]),
		_label(["absent", "Exists", []]),
		_label(["empty", "DoesNotExist", []]),
		_label(["cores", "Gt", ["8"]]),
		_label(["cores", "Lt", ["8"]]),
		_label(["cores", "Gt", ["1", "2"]]),
		_label(["absent", "Lt", ["1"]]),
		_label(["zone", "Gt", ["1"]]),
		_label(["half", "Gt", ["1"]]),
		_label(["huge", "Gt", ["1"]]),
		_label(["zone", "Near", ["a"]]),
		_field("metadata.name", "In", "n2"),
		_field("metadata.uid", "NotIn", "n2"),
		object.union(_label(["zone", "In", ["a"]]), _field("metadata.name", "In", "n2")),
	] {
		not node_selector.matches_term(term, _node)
	}
}

test_any_term_is_enough if node_selector.matches({"nodeSelectorTerms": [{}, _label(["zone", "In", ["a"]])]}, _node)

test_no_terms_match_nothing if not node_selector.matches({"nodeSelectorTerms": []}, _node)
