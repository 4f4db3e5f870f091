package scheduler.movable_test

import data.scheduler.movable

_params := {
	"keep_only_replica": true,
	"keep_jobs": true,
	"keep_gangs": true,
	"keep_local_data": true,
	"keep_system_critical": true,
	"keep_opted_out": true,
}

_annotated(name, value) := {"pod": {"metadata": {"annotations": {name: value}}}}

_claiming(mode, users) := {"claims": [{"name": "c", "users": users, "volume": {"spec": {"accessModes": [mode]}}}]}

_kept := [
	["keep_only_replica", {"owners": [{"kind": "ReplicaSet", "replicas": 1}]}],
	["keep_jobs", {"owners": [{"kind": "Job", "replicas": 1}]}],
	["keep_gangs", {"victim": {"gang": "train"}}],
	["keep_local_data", {"pod": {"spec": {"volumes": [{"name": "v", "emptyDir": {}}]}}}],
	["keep_local_data", {"pod": {"spec": {"volumes": [{"name": "v", "hostPath": {"path": "/data"}}]}}}],
	["keep_local_data", _claiming("ReadWriteOnce", 1)],
	["keep_system_critical", {"pod": {"spec": {"priority": 2000000000}}}],
	["keep_opted_out", _annotated("karpenter.sh/do-not-disrupt", "true")],
	["keep_opted_out", _annotated("karpenter.sh/do-not-evict", "true")],
	["keep_opted_out", _annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")],
	["keep_opted_out", _annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction", "")],
]

test_each_sort_stays_by_its_own_param if {
	every case in _kept {
		on := object.union(case[1], {"params": _params})
		count(movable.deny_move) == 1 with input as on
		count(movable.deny_move) == 0 with input as object.union(on, {"params": {case[0]: false}})
	}
}

test_other_pods_may_move if {
	every given in [
		{"owners": [{"kind": "ReplicaSet", "replicas": 2}]},
		{"pod": {"spec": {"priority": 1000000000, "volumes": [{"name": "v", "configMap": {}}]}}},
		_claiming("ReadWriteOnce", 0),
		_claiming("ReadWriteMany", 1),
		_annotated("karpenter.sh/do-not-disrupt", "false"),
		_annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true"),
	] {
		count(movable.deny_move) == 0 with input as object.union(given, {"params": _params})
	}
}
