package gang

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/attempt"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/roster"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
)

// guidedBudget is smaller than searchBudget, since a caller makes several such searches for one gang.
const guidedBudget = searchBudget / 8

// Guide steers a search among nodes that are not all equally welcome. A member is its index in the caller's list.
type Guide interface {
	// Worth reports whether to try a domain that the whole gang could keep to.
	Worth(d roster.Domain) bool
	// Narrow returns at least one of the nodes that pass for a member. The members placed so far are in the cluster.
	Narrow(member int, feasible []int32) []int32
	// Refused is told of a member for which none of some nodes passes. It may run the filter again.
	Refused(filter *attempt.Filter, slots []int32)
}

// Arrange looks for free room for as many pending members as a gang needs to start, with no regard for scores or
// preferred domains. It returns a decision for each pod, which is empty for those left over, or nil if there is no room.
// ready is false if room would not help, as when the gang lacks members. It leaves the cluster as it was.
func Arrange(
	ctx context.Context, decider *attempt.Decider, pods []*corev1.Pod, guide Guide,
) (members []result.Decision, ready bool) {
	t := newTeam(ctx, decider, pods)
	if t == nil || t.lacksMembers() != "" {
		return nil, false
	}
	s := newSearch(ctx, decider, t, nil)
	defer s.whatIf.Close()
	s.enough, s.guide = max(t.gang.Needed(), 1), guide
	domains := slices.DeleteFunc(s.requiredDomains(), func(d roster.Domain) bool { return !guide.Worth(d) })
	if t.gang.Confined() || len(t.roles) > 1 {
		s.survey(domains)
	}
	s.order()
	s.budget = guidedBudget
	if found := (fitting{search: s, goal: s.enough, pick: s.byFit}).among(domains); found != nil {
		return found.members, true
	}
	return nil, true
}
