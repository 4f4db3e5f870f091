package scheduler.declared_features_test

import data.scheduler.declared_features

_refused := {"node(s) didn't match Pod's required features"}

_restarts_all := {"restartPolicyRules": [{"action": "Restart"}, {"action": "RestartAllContainers"}]}

_mounts := {"volumeMounts": [{"name": "plain"}, {"bindMountOptions": ["noexec"]}]}

_input(minor, spec, features) := {
	"kubernetes_version": {"major": 1, "minor": minor},
	"pod": {"spec": spec},
	"node": {"status": {"declaredFeatures": features}},
}

_needs := [
	{"spec": {"containers": [{}, _restarts_all]}, "feature": "RestartAllContainersOnContainerExits"},
	{"spec": {"initContainers": [_restarts_all]}, "feature": "RestartAllContainersOnContainerExits"},
	{"spec": {"hostNetwork": true, "hostUsers": false}, "feature": "UserNamespacesHostNetworkSupport"},
	{"spec": {"containers": [_mounts]}, "feature": "VolumeBindMountOptions"},
	{"spec": {"initContainers": [_mounts]}, "feature": "VolumeBindMountOptions"},
]

test_each_need_is_met_only_by_its_feature if {
	every need in _needs {
		declared_features.applies with input as _input(36, need.spec, [])
		declared_features.deny == _refused with input as _input(36, need.spec, ["Other"])
		declared_features.deny == set() with input as _input(36, need.spec, ["Other", need.feature])
	}
}

test_every_need_must_be_met if {
	spec := {"containers": [_restarts_all, _mounts]}
	declared_features.deny == _refused with input as _input(37, spec, ["VolumeBindMountOptions"])
}

test_node_that_declares_nothing_is_refused if {
	declared_features.deny == _refused with input as {"pod": {"spec": {"containers": [_restarts_all]}}, "node": {}}
}

test_ordinary_pods_are_skipped if {
	every spec in [
		{"containers": [{"restartPolicyRules": [{"action": "Restart"}], "volumeMounts": [{"bindMountOptions": []}]}]},
		{"hostNetwork": true},
		{"hostNetwork": true, "hostUsers": true},
		{"hostUsers": false},
	] {
		not declared_features.applies with input as _input(37, spec, [])
	}
}

test_idle_before_nodes_declare_features if {
	not declared_features.applies with input as _input(35, {"containers": [_restarts_all]}, [])
}

test_missing_input_is_skipped if not declared_features.applies with input as {}
