package lib.tolerations_test

import data.lib.tolerations

_taint := {"key": "gpu", "value": "a100", "effect": "NoSchedule"}

test_covering_tolerations if {
	every toleration in [
		{"operator": "Exists"},
		{"key": "gpu", "operator": "Exists"},
		{"key": "gpu", "value": "a100"},
		{"key": "gpu", "operator": "Equal", "value": "a100", "effect": "NoSchedule"},
	] {
		tolerations.tolerate([{"key": "other"}, toleration], _taint)
	}
}

test_other_tolerations if {
	not tolerations.tolerate(
		[
			{"key": "gpu"},
			{"key": "gpu", "value": "t4"},
			{"key": "ssd", "operator": "Exists"},
			{"operator": "Exists", "effect": "NoExecute"},
			{"key": "gpu", "operator": "Near", "value": "a100"},
		],
		_taint,
	)
}

test_absent_values_are_equal if tolerations.tolerate([{"key": "gpu"}], {"key": "gpu", "effect": "NoExecute"})

test_gt_and_lt_compare_integers if {
	taint := {"key": "sla", "value": "950", "effect": "NoSchedule"}
	tolerations.tolerate([{"key": "sla", "operator": "Gt", "value": "900"}], taint)
	tolerations.tolerate([{"key": "sla", "operator": "Lt", "value": "1000"}], taint)
	every value in ["950", "0900", "9e1", ""] {
		not tolerations.tolerate([{"key": "sla", "operator": "Gt", "value": value}], taint)
	}
}
