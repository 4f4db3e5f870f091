# METADATA
# description: >-
#   Lists a cluster's commonest pod sizes, as the data file of the gpu_fragmentation policy.
#   Its input is the output of: kubectl get pods,resourceclaims -A -o json
package tools.gpu_pod_sizes

# The commonest sizes that together cover 95% of the pods. The policy's cost grows with their number.
file.gpu_pod_sizes := [object.union(entry[1], {"pods": entry[0]}) |
	some i, entry in _ranked
	100 * sum([earlier[0] | some earlier in array.slice(_ranked, 0, i)]) < 95 * count(_sizes)
]

_ranked := array.reverse(sort([[count(pods), size] | some size, pods in _pods_by_size]))

_pods_by_size[size] contains i if some i, size in _sizes

_sizes := [object.union({"cpu": _cpu(pod)}, _gpus(pod)) | some pod in input.items; pod.kind == "Pod"]

_cpu(pod) := sum([ceil(1000 * units.parse(c.resources.requests.cpu)) | some c in pod.spec.containers])

default _gpus(_) := {"gpus": 0, "share": 0}

_gpus(pod) := [size |
	some entry in array.concat(
		object.get(pod, ["spec", "resourceClaims"], []),
		object.get(pod, ["status", "resourceClaimStatuses"], []),
	)
	some request in _claims[pod.metadata.namespace][entry.resourceClaimName].spec.devices.requests
	request.exactly.deviceClassName == _params.class
	size := {"gpus": object.get(request.exactly, "count", 1), "share": _share(request.exactly, _params)}
][0]

_share(request, params) := ceil(units.parse(amount)) if {
	amount := request.capacity.requests[params.capacity]
} else := params.whole

_claims[claim.metadata.namespace][claim.metadata.name] := claim if {
	some claim in input.items
	claim.kind == "ResourceClaim"
}

_params := object.union({"class": "gpu", "capacity": "milli", "whole": 1000}, _overrides)

default _overrides := {}

# regal ignore:unresolved-reference
_overrides := data.settings.gpu_fragmentation.params
