# METADATA
# description: Pods prefer the nodes that hold the most of their data sets.
# custom:
#   weight: 5
#   normalize: max
#   preempt: false
#   params:
#     # On a pod, this lists data sets with commas between.
#     annotation: example.com/datasets
#     # A node that holds one has the label <prefix><name>=true.
#     label_prefix: dataset.example.com/
#     required: false
package scheduler.dataset_locality

applies if count(_wanted) > 0

deny contains "node(s) didn't hold the pod's data sets" if {
	input.params.required == true
	_held != _wanted
}

score := count(_held)

_wanted contains name if {
	some entry in split(input.pod.metadata.annotations[input.params.annotation], ",")
	name := trim_space(entry)
	name != ""
}

_held contains name if {
	some name in _wanted
	input.node.metadata.labels[concat("", [input.params.label_prefix, name])] == "true"
}
