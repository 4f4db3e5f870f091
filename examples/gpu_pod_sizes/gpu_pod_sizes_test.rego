package tools.gpu_pod_sizes_test

import data.tools.gpu_pod_sizes

_pod(cpus, fields) := object.union(pod, fields) if {
	containers := [{"resources": {"requests": {"cpu": cpu}}} | some cpu in cpus]
	pod := {"kind": "Pod", "metadata": {"namespace": "ml"}, "spec": {"containers": containers}}
}

_names(claim) := {"spec": {"resourceClaims": [{"resourceClaimName": claim}]}}

_claim(name, request) := {
	"kind": "ResourceClaim",
	"metadata": {"namespace": "ml", "name": name},
	"spec": {"devices": {"requests": [{"exactly": object.union({"deviceClassName": "gpu"}, request)}]}},
}

test_counts_named_and_generated_claims if {
	items := [
		_claim("half", {"capacity": {"requests": {"milli": "500"}}}),
		_claim("pair", {"count": 2}),
		_claim("nic", {"deviceClassName": "nic"}),
		_pod(["1", "500m"], _names("half")),
		_pod(["1500m"], {"status": {"resourceClaimStatuses": [{"resourceClaimName": "half"}]}}),
		_pod(["8"], _names("pair")),
		_pod([], _names("nic")),
	]
	sizes := gpu_pod_sizes.file.gpu_pod_sizes with input as {"items": items}
	sizes == [
		{"cpu": 1500, "gpus": 1, "share": 500, "pods": 2},
		{"cpu": 8000, "gpus": 2, "share": 1000, "pods": 1},
		{"cpu": 0, "gpus": 0, "share": 0, "pods": 1},
	]
}

test_drops_rare_sizes if {
	items := array.concat([_pod(["1"], {}) | some _ in numbers.range(1, 19)], [_pod(["2"], {})])
	sizes := gpu_pod_sizes.file.gpu_pod_sizes with input as {"items": items}
	sizes == [{"cpu": 1000, "gpus": 0, "share": 0, "pods": 19}]
}

test_follows_the_settings if {
	items := [_claim("a", {"capacity": {"requests": {"memory": "1Gi"}}}), _pod(["1"], _names("a"))]
	settings := {"gpu_fragmentation": {"params": {"capacity": "memory"}}}

	# regal ignore:unresolved-reference
	sizes := gpu_pod_sizes.file.gpu_pod_sizes with input as {"items": items} with data.settings as settings
	sizes == [{"cpu": 1000, "gpus": 1, "share": 1073741824, "pods": 1}]
}

test_no_pods if {
	gpu_pod_sizes.file == {"gpu_pod_sizes": []} with input as {"items": []}
}
