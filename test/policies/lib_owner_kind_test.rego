package lib.owner_kind_test

import data.lib.owner_kind

test_built_in_kind_has_both_names if {
	every version in ["batch/v1", "batch/v1beta1"] {
		owner_kind.names({"kind": "CronJob", "api_version": version}) == {"CronJob", "CronJob.batch"}
	}
}

test_core_kind_has_its_bare_name if {
	"ReplicationController" in owner_kind.names({"kind": "ReplicationController", "api_version": "v1"})
}

test_another_group_cannot_borrow_the_bare_name if {
	owner_kind.names({"kind": "CronJob", "api_version": "example.com/v1"}) == {"CronJob.example.com"}
	not "CronJob" in owner_kind.names({"kind": "CronJob", "api_version": "v1"})
}

test_custom_kind_has_both_names if {
	owner_kind.names({"kind": "Workflow", "api_version": "argoproj.io/v1alpha1"}) == {"Workflow", "Workflow.argoproj.io"}
}

test_unknown_group_gives_only_the_bare_name if owner_kind.names({"kind": "CronJob"}) == {"CronJob"}
