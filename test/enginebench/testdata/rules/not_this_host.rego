# METADATA
# description: A pod stays off nodes whose name ends as its own does.
package scheduler.not_this_host

_suffix := substring(input.pod.metadata.name, count(input.pod.metadata.name) - 1, 1)

deny contains "node(s) had the pod's own suffix" if endswith(input.node.metadata.name, _suffix)
