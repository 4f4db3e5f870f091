package supply

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// maxTerms bounds the alternatives that examples are tailored to for one pod.
const maxTerms = 16

// Term is some requirements on labels, all of which a node must meet.
type Term = []corev1.NodeSelectorRequirement

// termsOf returns the ways in which a node can have the labels that a pod and its volumes require.
func termsOf(pod *corev1.Pod, claims []facts.Claim) []Term {
	in := func(label string, values ...string) corev1.NodeSelectorRequirement {
		return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}
	}
	terms := []Term{nil}
	for _, label := range slices.Sorted(maps.Keys(pod.Spec.NodeSelector)) {
		terms[0] = append(terms[0], in(label, pod.Spec.NodeSelector[label]))
	}
	if a := pod.Spec.Affinity; a != nil && a.NodeAffinity != nil {
		terms = combine(terms, termsIn(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution))
	}
	for _, claim := range claims {
		var allowed []Term
		if claim.Volume != nil && claim.Volume.Spec.NodeAffinity != nil {
			allowed = termsIn(claim.Volume.Spec.NodeAffinity.Required)
		} else if claim.Volume == nil && claim.StorageClass != nil {
			for _, topology := range claim.StorageClass.AllowedTopologies {
				var term Term
				for _, r := range topology.MatchLabelExpressions {
					term = append(term, in(r.Key, r.Values...))
				}
				allowed = append(allowed, term)
			}
		}
		terms = combine(terms, allowed)
	}
	return terms
}

func termsIn(selector *corev1.NodeSelector) (terms []Term) {
	if selector != nil {
		for _, term := range selector.NodeSelectorTerms {
			terms = append(terms, term.MatchExpressions)
		}
	}
	return terms
}

// combine returns the ways to meet one of terms and, if there are any, one of others.
func combine(terms, others []Term) (both []Term) {
	if len(others) == 0 {
		return terms
	}
	for _, term := range terms {
		for _, other := range others {
			both = append(both, slices.Concat(term, other))
		}
	}
	return both[:min(len(both), maxTerms)]
}

// exampleSet holds one copy of each example, tailored or not, by name.
type exampleSet map[string]*Example

// tailor returns some examples as they would be if they were bought for a pod with these terms.
func (s exampleSet) tailor(examples []*Example, terms []Term) (tailored []*Example) {
	listed := map[string]bool{}
	for _, e := range examples {
		for _, term := range terms {
			variants := []*Example{e}
			if e.Tailor != nil && len(term) > 0 {
				variants = e.Tailor(term)
			}
			for _, variant := range variants {
				if s[variant.Name] == nil {
					s[variant.Name] = variant
				}
				if !listed[variant.Name] {
					listed[variant.Name], tailored = true, append(tailored, s[variant.Name])
				}
			}
		}
	}
	return tailored
}

// tailorExamples gives each class its examples, and adds the tailored ones to the packer's.
func (p *packer) tailorExamples(classes []*class) {
	set := exampleSet{}
	for _, e := range p.Examples {
		set[e.Name] = e
	}
	given := maps.Clone(set)
	for _, c := range classes {
		c.examples = set.tailor(p.Examples, c.terms)
	}
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if given[name] == nil {
			p.Examples = append(slices.Clip(p.Examples), set[name])
		}
	}
}
