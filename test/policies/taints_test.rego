package scheduler.taints_test

import data.scheduler.taints

_refused := {"node(s) had untolerated taint(s)"}

test_hard_taints_refuse if {
	every effect in ["NoSchedule", "NoExecute"] {
		taints.deny == _refused with input.node.spec.taints as [{"key": "a", "effect": effect}]
	}
}

test_tolerated_taint_passes if {
	count(taints.deny) == 0 with input as {
		"node": {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}},
		"pod": {"spec": {"tolerations": [{"key": "a"}]}},
	}
}

test_owner_kind_implies_tolerations if {
	given := {
		"node": {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}},
		"params": {"implied_tolerations": {"CronJob": [{"key": "a"}]}},
	}
	count(taints.deny) == 0 with input as object.union(given, {"owners": [{"kind": "Job"}, {"kind": "CronJob"}]})
	taints.deny == _refused with input as object.union(given, {"owners": [{"kind": "Job"}]})
}

test_soft_taints_are_counted if {
	given := {
		"node": {"spec": {"taints": [{"key": key, "effect": "PreferNoSchedule"} | some key in ["a", "b", "c"]]}},
		"pod": {"spec": {"tolerations": [{"key": "a"}]}},
	}
	taints.score == 2 with input as given
	count(taints.deny) == 0 with input as given
}

test_untainted_node if {
	taints.score == 0 with input as {}
	count(taints.deny) == 0 with input as {}
}

test_another_groups_kind_implies_only_what_names_its_group if {
	given := {
		"node": {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}},
		"owners": [{"kind": "CronJob", "api_version": "example.com/v1"}],
	}
	bare := {"params": {"implied_tolerations": {"CronJob": [{"key": "a"}]}}}
	taints.deny == _refused with input as object.union(given, bare)

	qualified := {"params": {"implied_tolerations": {"CronJob.example.com": [{"key": "a"}]}}}
	count(taints.deny) == 0 with input as object.union(given, qualified)
}
