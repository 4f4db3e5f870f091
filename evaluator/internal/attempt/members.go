package attempt

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// One generation of Decider.prepared holds about 4,000 pods.
const (
	preparedBytes  = 16 << 20
	bytesOfSubject = 4 << 10
)

// prepared is what is kept of a gang's member from one try to the next.
type prepared struct {
	object  *corev1.Pod
	set     *link.Set
	subject *cluster.Subject
	class   string
}

// Prepare returns a pod as a subject, and its equivalence class. It keeps both for as long as it is
// given the same object, which the caller must not change, since a waiting gang is tried many times.
func (d *Decider) Prepare(ctx context.Context, pod *corev1.Pod) (subject *cluster.Subject, class string) {
	key := []byte(cluster.PodID(pod))
	p, known := d.prepared.Get(key)
	if !known || p.object != pod || p.set != d.Cache.Set {
		p = prepared{object: pod, set: d.Cache.Set, subject: cluster.NewSubject(pod)}
		p.class = d.ClassOf(ctx, p.subject)
		d.prepared.Put(key, p)
	}
	return p.subject, p.class
}

// ClassOf returns a pod's equivalence class, without running a rule.
func (d *Decider) ClassOf(ctx context.Context, subject *cluster.Subject) string {
	a := d.start(ctx, subject)
	defer a.End()
	a.claim(Claimant{})
	return a.Class()
}

// NodeByNode reports whether placing a pod can change the verdict on no node but its own, and there only to a refusal.
func (f *Filter) NodeByNode() bool {
	view := &f.session.View
	if view.Attaches() || len(view.Input.Claims) > 0 || len(f.session.State.SharedDevices(f.session.Subject.Pod())) > 0 {
		return false
	}
	for _, r := range f.runs {
		rule := r.Rules[policy.Deny]
		if rule == nil || !r.Enforced() {
			continue
		}
		if r.CountsPods(rule) || rule.Wants.Has("neighbors") {
			return false
		}
	}
	return true
}
