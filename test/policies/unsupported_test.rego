package scheduler.unsupported_test

import data.scheduler.unsupported

_required := {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]}

test_each_missing_feature_is_named if {
	every feature, spec in {
		"hard topology spread constraints": {"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]},
		"required pod affinity terms": {"affinity": {"podAffinity": _required}},
		"required pod anti-affinity terms": {"affinity": {"podAntiAffinity": _required}},
		"persistent volume claims": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]},
		"ephemeral volumes": {"volumes": [{"ephemeral": {}}]},
		"resource claims": {"resourceClaims": [{"name": "gpu"}]},
	} {
		message := sprintf("node(s) were not considered: %s are not supported yet", [feature])
		unsupported.applies with input.pod.spec as spec
		unsupported.deny == {message} with input.pod.spec as spec
	}
}

test_preferences_and_plain_volumes_pass if {
	not unsupported.applies with input.pod.spec as {
		"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}],
		"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1}]}},
		"volumes": [{"emptyDir": {}}],
	}
}

test_missing_input_passes if not unsupported.applies with input as {}
