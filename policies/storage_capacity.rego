# METADATA
# description: From Kubernetes 1.37, a pod prefers the node where its unbound claims leave the most storage free.
# custom:
#   params:
#     # The score, from 0 to 10, for the percentage of a class's capacity that the pod takes.
#     shape: [{utilization: 0, score: 10}, {utilization: 100, score: 0}]
package scheduler.storage_capacity

applies if {
	input.kubernetes_version.minor >= 37
	some claim in input.claims
	claim.binding == "delayed"
}

default score := 0

# Each storage class counts the same.
score := round(sum(_class_scores) / count(_class_scores)) if count(_class_scores) > 0

_class_scores := [_shaped(_utilization(class)) | some class in {fit.class | some fit in _fits}]

_matched := [fit | some fit in input.claim_fits; fit.matched]

# Claims that are to be provisioned count only if no claim gets an existing volume.
_fits := _matched if {
	count(_matched) > 0
} else := [fit | some fit in input.claim_fits; fit.capacity]

_utilization(class) := floor((100 * requested) / capacity) if {
	fits := [fit | some fit in _fits; fit.class == class]
	requested := sum([fit.request | some fit in fits])
	capacity := _capacity([fit.capacity | some fit in fits])
	requested < capacity
} else := 100

# Existing volumes add up. New ones share what their class has on the node.
_capacity(capacities) := sum(capacities) if {
	count(_matched) > 0
} else := max(capacities)

# The shape is a line through its points, which is level before the first and after the last.
_shaped(utilization) := 10 * input.params.shape[0].score if {
	utilization <= input.params.shape[0].utilization
} else := (10 * low.score) + _truncated(rise / (high.utilization - low.utilization)) if {
	some i, low in input.params.shape
	high := input.params.shape[i + 1]
	low.utilization < utilization
	utilization <= high.utilization
	rise := (10 * (high.score - low.score)) * (utilization - low.utilization)
} else := 10 * input.params.shape[count(input.params.shape) - 1].score

_truncated(number) := floor(number) if {
	number >= 0
} else := ceil(number)
