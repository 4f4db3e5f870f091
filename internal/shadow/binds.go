package shadow

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
)

const (
	// maxInFlight is how many pods that are on their way to a node are tried as the explanation of a refusal.
	maxInFlight = 1024
	// The bind is reviewed again after each of the first reviewEvery of them, and from then on after every reviewEvery.
	reviewEvery = 32
)

// observedBind is a bind by another scheduler.
type observedBind struct {
	pod  *corev1.Pod // whole, as it was just before
	node string

	lookingUp bool // one of the pod's owners is being read
	ownerErr  error
}

// bindIn returns the bind that a change shows, or nil. A pod that is first seen on a node was not seen to be bound.
func bindIn(before, after runtime.Object) *observedBind {
	was, _ := before.(*corev1.Pod)
	is, _ := after.(*corev1.Pod)
	if was == nil || is == nil || was.UID != is.UID || was.Spec.NodeName != "" || is.Spec.NodeName == "" {
		return nil
	}
	return &observedBind{pod: was, node: is.Spec.NodeName}
}

// awaitsOwner reports whether a bind must wait for an owner that the watch has not delivered, and has that owner read.
func (s *Shadow) awaitsOwner(ctx context.Context, b *observedBind) bool {
	ref, missing := s.state.Owners.MissingOwner(b.pod)
	if !missing || b.lookingUp {
		return missing
	}
	b.lookingUp = true
	s.readOwner(ctx, b.pod.Namespace, ref, func(err error) {
		b.lookingUp = false
		b.ownerErr = err
	})
	return true
}

// judgeBind reports whether the policies allow a bind that the cluster state does not show yet.
func (s *Shadow) judgeBind(ctx context.Context, b *observedBind) {
	restore := s.withoutOwnDevices(b.pod)
	defer restore()
	review, exists := s.evaluator.Review(ctx, b.pod, b.node)
	if !exists {
		s.skip(b, metrics.SkippedNode)
		return
	}
	if dependsOnOtherPods(review) {
		s.allowForPodsInFlight(ctx, b, &review)
	}
	if lacksMembers(review) {
		review.Denials = append(review.Denials, s.gangDenials(ctx, b.pod, review.Gang)...)
	}
	var own evaluator.Decision
	if len(review.Denials) == 0 {
		own = s.evaluator.Prefer(ctx, b.pod, b.node)
	}
	if ctx.Err() == nil {
		s.reportBind(b, review, own)
	}
}

// lacksMembers reports whether the pod's gang is below its minimum even with the pod.
func lacksMembers(review evaluator.Review) bool {
	return review.Gang != nil && review.Gang.Placed+1 < review.Gang.Min
}

// dependsOnOtherPods reports whether a review has an objection that more pods could lift, and is quick enough to repeat.
func dependsOnOtherPods(review evaluator.Review) bool {
	swayed := review.SwayedByPods && len(review.Denials)+len(review.Audits) > 0
	return (swayed || lacksMembers(review)) && !review.TimedOut
}

// allowForPodsInFlight withdraws the objections that pods on their way to a node explain. A scheduler counts a pod from its
// decision on, and its binds land in any order: a pod may be bound before the pod that it has an affinity to.
// So those pods are put on their nodes one by one, and a policy objects only if it does so at every step.
func (s *Shadow) allowForPodsInFlight(ctx context.Context, b *observedBind, review *evaluator.Review) {
	inFlight := s.inFlight(b.pod)
	for i, other := range inFlight {
		nominated := s.state.Nomination(other.pod.UID)
		s.state.Assume(other.pod, other.node)
		defer func() {
			s.state.Forget(other.pod.UID)
			if nominated != "" {
				s.state.Nominate(other.pod, nominated)
			}
		}()
		if i >= reviewEvery && i%reviewEvery != 0 && i < len(inFlight)-1 {
			continue
		}
		again, _ := s.evaluator.Review(ctx, b.pod, b.node)
		review.Denials = upheld(review.Denials, again.Denials)
		review.Audits = upheld(review.Audits, again.Audits)
		if !lacksMembers(again) {
			review.Gang = again.Gang
		}
		if !dependsOnOtherPods(*review) || !dependsOnOtherPods(again) {
			return
		}
	}
}

// upheld keeps the remarks of the policies that have a later one too.
func upheld(remarks, later []evaluator.Remark) []evaluator.Remark {
	return slices.DeleteFunc(remarks, func(remark evaluator.Remark) bool {
		return !slices.ContainsFunc(later, func(other evaluator.Remark) bool { return other.Policy == remark.Policy })
	})
}

// inFlight returns the pending pods, other than this one, whose nodes are known already: first
// those whose volumes are being made, and then those whose binds are in the timeline.
func (s *Shadow) inFlight(besides *corev1.Pod) []observedBind {
	var pods []observedBind
	if len(s.selectedNodes) > 0 {
		for uid, p := range s.pending {
			node := s.selectedNode(p.pod)
			if node != "" && uid != besides.UID && s.binds[uid] == nil {
				pods = append(pods, observedBind{pod: p.pod, node: node})
			}
		}
		slices.SortFunc(pods, func(a, b observedBind) int { return a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time) })
	}
	for _, c := range slices.SortedFunc(maps.Values(s.binds), compareChanges) {
		if c.bind.pod.UID != besides.UID && s.pending[c.bind.pod.UID] != nil {
			pods = append(pods, *c.bind)
		}
	}
	return pods[:min(len(pods), maxInFlight)]
}

// gangDenials returns why a pod's gang, of which too few members have a node, could not have started. It is empty if it could.
func (s *Shadow) gangDenials(ctx context.Context, pod *corev1.Pod, gang *evaluator.Gang) []evaluator.Remark {
	members := []*corev1.Pod{pod}
	whatIf := evaluator.NewWhatIf(s.state)
	defer whatIf.Close()
	for uid, p := range s.pending {
		// Nominations hold no room against a bind: a scheduler changes them in its memory first, and writes them later.
		whatIf.Release(uid)
		if uid == pod.UID || p.pod.Namespace != pod.Namespace || len(p.pod.Spec.SchedulingGates) > 0 {
			continue
		}
		theirs, _ := s.evaluator.GangOf(ctx, p.pod)
		if theirs != nil && theirs.Key() == gang.Key() {
			members = append(members, p.pod)
		}
	}
	decision := s.evaluator.DecideGang(ctx, members, nil)
	if decision.Outcome == evaluator.GangStarts || decision.Outcome == evaluator.GangStale {
		return nil
	}
	return []evaluator.Remark{{Policy: gang.Policy, Message: decision.Message}}
}

// reportBind logs and counts a verdict. own is the policies' own decision on the pod, if they allow the bind.
func (s *Shadow) reportBind(b *observedBind, review evaluator.Review, own evaluator.Decision) {
	errs := review.Errors
	for _, e := range own.Errors {
		if !slices.ContainsFunc(errs, func(known evaluator.PolicyError) bool { return known.Policy == e.Policy && known.Rule == e.Rule }) {
			errs = append(errs, e)
		}
	}
	s.loop.ReportErrors(b.pod, errs)

	log := s.log.With("pod", nameOf(b.pod), "node", b.node, "scheduler", b.pod.Spec.SchedulerName, "revision", s.policies.Revision())
	for _, audit := range review.Audits {
		log.Info("A policy in audit mode would have refused a bind", "policy", audit.Policy, "message", audit.Message)
	}
	for _, policy := range policiesOf(review.Audits) {
		s.audited(s.loop.ProfileOf(b.pod), policy)
	}
	for _, denial := range review.Denials {
		log.Info("Would have refused a bind", "policy", denial.Policy, "message", denial.Message)
	}
	if len(review.Denials) > 0 {
		s.metrics.Refused(policiesOf(review.Denials))
		return
	}
	if own.Node != "" {
		s.metrics.Compared(own.Node == b.node)
	}
	if own.Node != "" && own.Node != b.node {
		log.Debug("Would have preferred another node", "preferred", own.Node)
	}
	s.metrics.Allowed()
}

// policiesOf names each policy once.
func policiesOf(remarks []evaluator.Remark) []string {
	var policies []string
	for _, remark := range remarks {
		if !slices.Contains(policies, remark.Policy) {
			policies = append(policies, remark.Policy)
		}
	}
	return policies
}
