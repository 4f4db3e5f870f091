# METADATA
# description: Pods join or avoid other pods as their affinity terms, and those of the other pods, ask.
# custom:
#   order: 80
#   weight: 2
#   normalize: range
#   preempt: true
#   stock: true
#   params:
#     # What another pod's required affinity for this pod adds to the score.
#     hard_pod_affinity_weight: 1
#     # With true, a pod that has no preferred terms of its own is not scored.
#     ignore_preferred_terms_of_existing_pods: false
package scheduler.pod_affinity

# A partner must match all of the required terms, whichever term's domain it is in.
counts[sprintf("need_%d", [i])] := _question(partners, term) if {
	partners := {"all_of": [_pods(each) | some each in _needs]}
	some i, term in _needs
}

counts[sprintf("shun_%d", [i])] := _question(_pods(term), term) if some i, term in _shuns

counts[sprintf("like_%d", [i])] := _question(_pods(term), term) if {
	some i, like in _likes
	term := like.podAffinityTerm
}

counts[sprintf("dislike_%d", [i])] := _question(_pods(term), term) if {
	some i, dislike in _dislikes
	term := dislike.podAffinityTerm
}

deny contains _reason

score := (own + others) + required if {
	not _unscored
	own := _weigh("like", _likes) - _weigh("dislike", _dislikes)
	others := input.selected_by.preferred_affinity - input.selected_by.preferred_anti_affinity
	required := input.selected_by.required_affinity * input.params.hard_pod_affinity_weight
}

_reason := "node(s) didn't match pod affinity rules" if {
	some i, _ in _needs
	not _met(i)
} else := "node(s) didn't match pod anti-affinity rules" if {
	some i, _ in _shuns
	input.counts[sprintf("shun_%d", [i])].here > 0
} else := "node(s) didn't satisfy existing pods anti-affinity rules" if {
	input.selected_by.required_anti_affinity > 0
}

_met(i) if _need(i).here > 0

# The first pod of a group that only needs its own kind may start anywhere.
_met(i) if {
	_need(i).has_domain
	_need(i).self
	_no_partner_anywhere
}

_no_partner_anywhere if {
	every i, _ in _needs {
		_need(i).total == 0
	}
}

_need(i) := input.counts[sprintf("need_%d", [i])]

_weigh(kind, terms) := sum([(term.weight * input.counts[sprintf("%s_%d", [kind, i])].here) | some i, term in terms])

_unscored if {
	input.params.ignore_preferred_terms_of_existing_pods
	count(_likes) + count(_dislikes) == 0
}

_needs := _terms("podAffinity", "requiredDuringSchedulingIgnoredDuringExecution")

_shuns := _terms("podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution")

_likes := _terms("podAffinity", "preferredDuringSchedulingIgnoredDuringExecution")

_dislikes := _terms("podAntiAffinity", "preferredDuringSchedulingIgnoredDuringExecution")

_terms(kind, list) := object.get(input, ["pod", "spec", "affinity", kind, list], [])

_question(pods, term) := object.union(pods, {"topology_key": term.topologyKey, "include_terminating": true})

_pods(term) := {
	"selector": object.get(term, "labelSelector", null),
	"namespaces": object.get(term, "namespaces", []),
	"namespace_selector": object.get(term, "namespaceSelector", null),
}
