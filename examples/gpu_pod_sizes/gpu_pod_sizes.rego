# METADATA
# description: >-
#   Lists a cluster's commonest pod sizes, as the data file of the gpu_fragmentation policy.
#   Its input is the output of: kubectl get pods,resourceclaims -A -o json
package tools.gpu_pod_sizes

# The commonest sizes that together cover 95% of the pods. The policy's cost grows with their number.
file["gpu_pod_sizes"] := [object.union(entry[1], {"pods": entry[0]}) |
	last := _rank_of_each_pod[ceil((95 * count(_sizes)) / 100) - 1]
	some entry in array.slice(_ranked, 0, last + 1)
]

_rank_of_each_pod := [rank | some rank, entry in _ranked; some _ in numbers.range(1, entry[0])]

# Each size with its number of pods, the commonest first.
_ranked := array.reverse(sort([[_starts[i + 1] - start, _sorted[start]] | some i, start in _starts]))

# Where each run of equal sizes starts, and where the last one ends.
_starts := array.concat([i | some i, size in _sorted; not _repeats(i, size)], [count(_sorted)])

_repeats(i, size) if _sorted[i - 1] == size

_sorted := sort(_sizes)

_sizes := [object.union({"cpu": _cpu(pod)}, _gpus(pod)) | some pod in input.items; pod.kind == "Pod"]

_cpu(pod) := sum([round(1000 * units.parse(c.resources.requests.cpu)) | some c in pod.spec.containers])

default _gpus(_) := {"gpus": 0, "share": 0}

_gpus(pod) := [size |
	some entry in array.concat(
		object.get(pod, ["spec", "resourceClaims"], []),
		object.get(pod, ["status", "resourceClaimStatuses"], []),
	)
	some request in _claims[[pod.metadata.namespace, entry.resourceClaimName]].spec.devices.requests
	request.exactly.deviceClassName == _params.class
	size := {"gpus": object.get(request.exactly, "count", 1), "share": _share(request.exactly, _params)}
][0]

_share(request, params) := ceil(units.parse(amount)) if {
	amount := request.capacity.requests[params.capacity]
} else := params.whole

# OPA builds this once. A rule with the key in its head would go through all items for each pod.
# regal ignore:prefer-set-or-object-rule
_claims := {[claim.metadata.namespace, claim.metadata.name]: claim |
	some claim in input.items
	claim.kind == "ResourceClaim"
}

_params := object.union({"class": "gpu", "capacity": "milli", "whole": 1000}, _overrides)

default _overrides := {}

# regal ignore:unresolved-reference
_overrides := data.settings.gpu_fragmentation.params
