package simulate

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/internal/disruption"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// budgets keeps the status of a cluster's PodDisruptionBudgets in step with their pods.
type budgets struct {
	cluster  *memcluster.Cluster
	records  map[types.NamespacedName]*budgetRecord
	outdated []*budgetRecord
}

type budgetRecord struct {
	given     *policyv1.PodDisruptionBudget
	givenPods []*corev1.Pod
	names     map[string]bool // of all the pods that it has covered
	outdated  bool
}

func newBudgets(cluster *memcluster.Cluster, objects []runtime.Object) *budgets {
	b := &budgets{cluster: cluster, records: map[types.NamespacedName]*budgetRecord{}}
	for _, budget := range objectsOf[*policyv1.PodDisruptionBudget](objects) {
		b.records[keyOf(budget)] = &budgetRecord{given: budget, names: map[string]bool{}}
	}
	for _, pod := range podsOf(objects) {
		for _, budget := range cluster.Budgets(pod) {
			record := b.records[keyOf(budget)]
			record.givenPods = append(record.givenPods, disruption.Presume(pod))
			record.names[pod.Name] = true
		}
	}
	return b
}

// touch notes that a pod has come, gone or changed.
func (b *budgets) touch(pod *corev1.Pod) {
	for _, budget := range b.cluster.Budgets(pod) {
		record := b.records[keyOf(budget)]
		record.names[pod.Name] = true
		if !record.outdated {
			record.outdated = true
			b.outdated = append(b.outdated, record)
		}
	}
}

// update stores the status of each budget whose pods were touched.
func (b *budgets) update() {
	for _, record := range b.outdated {
		record.outdated = false
		var selects disruption.Index // a new pod may have an old one's name, and other labels
		selects.Set(record.given)
		var pods []*corev1.Pod
		for name := range record.names {
			pod := memcluster.Get[*corev1.Pod](b.cluster, record.given.Namespace, name)
			if pod != nil && len(selects.Covering(pod.Namespace, pod.Labels)) > 0 {
				pods = append(pods, disruption.Presume(pod))
			}
		}
		updated := *record.given
		updated.Status = record.status(pods, b.cluster.Lookup)
		b.cluster.Set(&updated)
	}
	b.outdated = nil
}

// status starts from the status that was given, since the input may lack pods and owners
// that the controller counted, and adds what has changed since.
func (r *budgetRecord) status(pods []*corev1.Pod, owners disruption.Lookup) policyv1.PodDisruptionBudgetStatus {
	given := r.given.Status
	if disruption.SyncFailure(r.given) != "" {
		return given
	}
	now := disruption.Status(r.given, pods, owners)
	if given.ObservedGeneration < r.given.Generation || now.ExpectedPods == 0 && given.DisruptionsAllowed == 0 {
		return now
	}
	if modelled := (&policyv1.PodDisruptionBudget{Status: now}); disruption.SyncFailure(modelled) != "" {
		return now
	}
	start := disruption.Status(r.given, r.givenPods, owners)
	moreHealthy, moreDesired := now.CurrentHealthy-start.CurrentHealthy, now.DesiredHealthy-start.DesiredHealthy
	spare := given.DisruptionsAllowed
	if spare <= 0 {
		spare = min(given.CurrentHealthy-given.DesiredHealthy, 0)
	}
	now.CurrentHealthy, now.DesiredHealthy = given.CurrentHealthy+moreHealthy, given.DesiredHealthy+moreDesired
	now.DisruptionsAllowed = max(spare+moreHealthy-moreDesired, 0)
	return now
}

// evict asks for a pod's eviction, as of the last update, and spends a disruption if that takes one.
func (b *budgets) evict(pod *corev1.Pod) disruption.Answer {
	covering := b.cluster.Budgets(pod)
	answer := disruption.Evict(disruption.Presume(pod), covering)
	if answer == disruption.Spends {
		spent := *covering[0]
		spent.Status.DisruptionsAllowed--
		b.cluster.Set(&spent)
	}
	return answer
}
