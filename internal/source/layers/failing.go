package layers

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// failureMemory is how long after its last failure an unchanged policy counts as failing.
// It is long because a pod that a filter failed for waits, and does not fail again.
const failureMemory = time.Hour

// PolicyFailed notes that a policy of set failed for a pod, so that its source can say so.
// It never waits for a reload, so the scheduling loop may call it for every failure.
func (r *Registry) PolicyFailed(set *evaluator.PolicySet, pod *corev1.Pod, failure evaluator.PolicyError) {
	now := r.opts.Now()
	describe := func() string {
		return fmt.Sprintf("rule %s of policy %s failed for pod %s/%s at %s: %s",
			failure.Rule, failure.Policy, pod.Namespace, pod.Name, time.Now().UTC().Format(time.RFC3339), failure.Message)
	}
	if r.failing.add(set, failure.Policy, now, describe) {
		r.notify()
	}
}

// RuleCostly is like PolicyFailed, for a rule that takes many times the CPU time of the others.
func (r *Registry) RuleCostly(set *evaluator.PolicySet, policy, rule string, ratio float64) {
	describe := func() string {
		return fmt.Sprintf("rule %s of policy %s took %.0f times the CPU time of the other rules together; "+
			"policy-scheduler check --cost finds the expression", rule, policy, ratio)
	}
	if r.costly.add(set, policy, r.opts.Now(), describe) {
		r.notify()
	}
}

// failingPolicies remembers the first failure of each policy's present version, so that a status changes seldom.
type failingPolicies struct {
	mu       sync.Mutex
	byPolicy map[string]*policyFailure
}

type policyFailure struct {
	fingerprint string // of the version that failed
	description string
	last        time.Time
}

func (f *policyFailure) expiry() time.Time { return f.last.Add(failureMemory) }

// add reports whether the failure is news.
func (f *failingPolicies) add(set *evaluator.PolicySet, policy string, now time.Time, describe func() string) bool {
	_, fingerprint := set.Provenance(policy)
	f.mu.Lock()
	defer f.mu.Unlock()
	known := f.byPolicy[policy]
	if known != nil && known.fingerprint == fingerprint && now.Before(known.expiry()) {
		known.last = now
		return false
	}
	if f.byPolicy == nil {
		f.byPolicy = map[string]*policyFailure{}
	}
	f.byPolicy[policy] = &policyFailure{fingerprint: fingerprint, description: describe(), last: now}
	return true
}

// forget drops the failures that are old, and those of policies that set has changed or lacks.
func (f *failingPolicies) forget(set *evaluator.PolicySet, now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.byPolicy, func(policy string, failure *policyFailure) bool {
		_, fingerprint := set.Provenance(policy)
		return fingerprint != failure.fingerprint || !now.Before(failure.expiry())
	})
}

// describe returns the failures of the policies that set takes from one source.
func (f *failingPolicies) describe(source string, set *evaluator.PolicySet) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var descriptions []string
	for _, policy := range slices.Sorted(maps.Keys(f.byPolicy)) {
		failure := f.byPolicy[policy]
		definedBy, fingerprint := set.Provenance(policy)
		if definedBy == source && fingerprint == failure.fingerprint {
			descriptions = append(descriptions, failure.description)
		}
	}
	return descriptions
}

func (f *failingPolicies) expiries() []time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	var times []time.Time
	for _, failure := range f.byPolicy {
		times = append(times, failure.expiry())
	}
	return times
}
