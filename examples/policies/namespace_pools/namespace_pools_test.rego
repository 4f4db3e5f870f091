package scheduler.namespace_pools_test

import data.scheduler.namespace_pools

_refused := {"node(s) were outside the namespace's pools"}

_given(annotations, labels, default_pools) := {
	"pod_namespace": {"metadata": {"annotations": annotations}},
	"node": {"metadata": {"labels": labels}},
	"params": {"annotation": "pools", "pool_label": "pool", "default_pools": default_pools},
}

test_a_listed_pool_passes if {
	namespace_pools.applies with input as _given({"pools": "a, b"}, {}, [])
	count(namespace_pools.deny) == 0 with input as _given({"pools": "a, b"}, {"pool": "b"}, [])
}

test_other_and_unlabelled_nodes_are_refused if {
	namespace_pools.deny == _refused with input as _given({"pools": "a"}, {"pool": "c"}, ["c"])
	namespace_pools.deny == _refused with input as _given({"pools": "a"}, {}, [])
}

test_default_pools if {
	count(namespace_pools.deny) == 0 with input as _given({}, {"pool": "c"}, ["c"])
	namespace_pools.deny == _refused with input as _given({}, {"pool": "a"}, ["c"])
}

test_other_namespaces_are_free if {
	not namespace_pools.applies with input as _given({}, {}, [])
	not namespace_pools.applies with input as {}
}
