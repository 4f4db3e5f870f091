package engine

import (
	"context"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// gangNamer lets the cluster state name the gangs of neighbors and victims, by the policies in force.
func (e *Engine) gangNamer() cluster.GangNamer {
	namer := cluster.GangNamer{Name: e.gangOfPlaced}
	var id []byte
	for _, profile := range e.set.Profiles {
		id = facts.AppendText(id, profile.Name)
		for _, p := range profile.Policies {
			namer.ForNeighbors = namer.ForNeighbors || slices.ContainsFunc(p.Rules[:], readsGangOfNeighbors)
			if !definesGangs(p) {
				continue
			}
			for _, rule := range []*link.Rule{p.Rules[policy.Applies], p.Rules[policy.Gang]} {
				if rule != nil {
					id = append(id, rule.ID[:]...)
					namer.ReadsCluster = namer.ReadsCluster || slices.ContainsFunc(rule.Pod.Members, isNotPodObject)
				}
			}
		}
	}
	namer.ID = string(id)
	return namer
}

func definesGangs(p *link.Policy) bool {
	return p.Mode == policy.Enforce && p.Rules[policy.Gang] != nil
}

func isNotPodObject(fact facts.Branch) bool { return fact.Name != "pod" }

func readsGangOfNeighbors(rule *link.Rule) bool {
	if rule == nil {
		return false
	}
	neighbors := rule.Node.Member("neighbors")
	return neighbors != nil && (neighbors.Whole || neighbors.Each.Reaches(facts.Path{{Name: "gang"}}))
}

// gangOfPlaced returns the name that the first enforced policy gives to a placed pod's gang, or "".
// The name is kept, so no one attempt's context may cut it short.
func (e *Engine) gangOfPlaced(pod *cluster.Pod) string {
	for _, p := range e.set.Profile(pod.Object.Spec.SchedulerName).Policies {
		if !definesGangs(p) {
			continue
		}
		if name, member := e.gangNameOf(context.Background(), p, pod); member {
			return name
		}
	}
	return ""
}
