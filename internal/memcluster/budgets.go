package memcluster

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/policyscheduler/policy-scheduler/internal/disruption"
)

// budgetController brings the status of PodDisruptionBudgets up to date, some time after their pods have changed.
type budgetController struct {
	c       *Cluster
	lag     time.Duration
	records map[key]*budgetRecord
}

type budgetRecord struct {
	pods map[string]*corev1.Pod // those that it covers, by name
	due  bool                   // an update of its status is on the timeline
}

func newBudgetController(c *Cluster, lag time.Duration) *budgetController {
	return &budgetController{c: c, lag: lag, records: map[key]*budgetRecord{}}
}

// track takes in a change that has been stored. Either object may be nil.
func (b *budgetController) track(before, after runtime.Object) {
	switch cmp.Or(after, before).(type) {
	case *corev1.Pod:
		if pod, _ := before.(*corev1.Pod); pod != nil {
			for _, budget := range b.c.Budgets(pod) {
				delete(b.outdate(budget).pods, pod.Name)
			}
		}
		if pod, _ := after.(*corev1.Pod); pod != nil {
			for _, budget := range b.c.Budgets(pod) {
				b.outdate(budget).pods[pod.Name] = pod
			}
		}
	case *policyv1.PodDisruptionBudget:
		was, _ := before.(*policyv1.PodDisruptionBudget)
		is, _ := after.(*policyv1.PodDisruptionBudget)
		b.trackBudget(was, is)
	}
}

func (b *budgetController) trackBudget(was, is *policyv1.PodDisruptionBudget) {
	if is == nil {
		delete(b.records, keyOf(was))
		return
	}
	if was != nil && equality.Semantic.DeepEqual(was.Spec, is.Spec) {
		return
	}
	record := &budgetRecord{pods: map[string]*corev1.Pod{}}
	b.records[keyOf(is)] = record
	for k, object := range b.c.objects {
		pod, isPod := object.(*corev1.Pod)
		if isPod && k.namespace == is.Namespace && slices.Contains(b.c.Budgets(pod), is) {
			record.pods[pod.Name] = pod
		}
	}
	b.outdate(is)
}

// outdate has a budget's status worked out again after the lag.
func (b *budgetController) outdate(budget *policyv1.PodDisruptionBudget) *budgetRecord {
	k := keyOf(budget)
	record := b.records[k]
	if record.due {
		return record
	}
	record.due = true
	b.c.At(b.c.now.Add(b.lag), func() {
		record.due = false
		stored, _ := b.c.objects[k].(*policyv1.PodDisruptionBudget)
		if stored == nil {
			return
		}
		if status := b.status(stored); !equality.Semantic.DeepEqual(status, stored.Status) {
			stored = shallowCopy(stored)
			stored.Status = status
			b.c.Set(stored)
		}
	})
	return record
}

// status is that which a budget would have with no lag.
func (b *budgetController) status(budget *policyv1.PodDisruptionBudget) policyv1.PodDisruptionBudgetStatus {
	return disruption.Status(budget, slices.Collect(maps.Values(b.records[keyOf(budget)].pods)), b.c.Lookup)
}

// exceededBy names the budgets that in truth, whatever their status says, cannot spare a pod.
func (b *budgetController) exceededBy(victim *corev1.Pod) (names []string) {
	if !disruption.Healthy(victim) {
		return nil
	}
	for _, budget := range b.c.Budgets(victim) {
		if b.status(budget).DisruptionsAllowed <= 0 {
			names = append(names, budget.Name)
		}
	}
	return names
}
