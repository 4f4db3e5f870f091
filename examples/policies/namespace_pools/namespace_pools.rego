# METADATA
# description: The pods of a namespace run only in the node pools that its annotation lists.
# custom:
#   preempt: false
#   params:
#     annotation: example.com/node-pools
#     pool_label: pool
#     # For namespaces without the annotation. Empty leaves them free.
#     default_pools: []
package scheduler.namespace_pools

applies if count(_pools) > 0

deny contains "node(s) were outside the namespace's pools" if not _in_pool

_in_pool if input.node.metadata.labels[input.params.pool_label] in _pools

_pools := [trim_space(pool) | some pool in split(listed, ",")] if {
	listed := input.pod_namespace.metadata.annotations[input.params.annotation]
} else := input.params.default_pools
