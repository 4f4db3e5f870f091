package cluster

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// randomQuestion returns a question that may use every option.
func randomQuestion(r *clustertest.Random) facts.Question {
	chance := func(percent int) bool { return r.IntN(100) < percent }
	match := func() facts.PodMatch {
		term := r.AffinityTerm()
		return facts.PodMatch{Selector: term.LabelSelector, Namespaces: term.Namespaces, NamespaceSelector: term.NamespaceSelector}
	}
	q := facts.Question{
		PodMatch: match(), IncludeTerminating: chance(30), HonorNodeAffinity: chance(30), HonorTaints: chance(30),
		Sum: []string{"", "", "cpu", "memory"}[r.IntN(4)],
	}
	if chance(67) {
		q.TopologyKey = r.AffinityTerm().TopologyKey
	}
	if chance(15) {
		q.AllOf = []facts.PodMatch{match()}
	}
	if chance(10) {
		q.Selector = nil
	}
	if chance(25) {
		q.NodeSelector = &metav1.LabelSelector{MatchLabels: clustertest.Labels("disk=ssd")}
	}
	return q
}
