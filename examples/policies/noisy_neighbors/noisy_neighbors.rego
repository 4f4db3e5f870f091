# METADATA
# description: Noisy pods and sensitive pods never share a node, whichever comes first.
# custom:
#   preempt: false
#   params:
#     annotation: example.com/noise
package scheduler.noisy_neighbors

_opposite := {"noisy": "sensitive", "sensitive": "noisy"}

_avoided := _opposite[input.pod.metadata.annotations[input.params.annotation]]

applies if _avoided

deny contains sprintf("node(s) had a %s pod", [_avoided]) if {
	some neighbor in input.neighbors
	neighbor.annotations[input.params.annotation] == _avoided
}
