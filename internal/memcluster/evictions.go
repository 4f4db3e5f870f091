package memcluster

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
)

// Eviction is a pod that was preempted.
type Eviction struct {
	Victim, Preemptor *corev1.Pod
	Node              string
	At                time.Time
	// Cause says which rules chose the victim, if any did.
	Cause string
	// ExceededBudgets names the PodDisruptionBudgets that did not allow it.
	ExceededBudgets []string
	// NeverRan tells that the victim had its node from this cluster's loop, not from the start.
	// With a Lifecycle such a pod does run, so it tells that the victim had no node.
	NeverRan bool
}

// Evictions returns those that have landed, oldest first.
func (c *Cluster) Evictions() []Eviction { return c.evictions }

func (w writer) EvictBecause(victim, preemptor *corev1.Pod, node, cause string, done func(error)) {
	w.submit(Evict, victim.Namespace, done, func() error {
		w.Evict(victim, preemptor, node, cause)
		return nil
	})
}

func (w writer) MarkWithGang(victim, _ *corev1.Pod, done func(error)) {
	w.submit(Mark, victim.Namespace, done, func() error {
		if stored := current(w.Cluster, victim); stored != nil {
			marked := shallowCopy(stored)
			setCondition(marked, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonPreemptionByScheduler,
				Message: binder.WithGang,
			})
			w.Set(marked)
		}
		return nil
	})
}

func (w writer) DeleteMarked(victim, preemptor *corev1.Pod, node, cause string, done func(error)) {
	w.EvictBecause(victim, preemptor, node, cause, done)
}

// Evict marks a pod as preempted and starts its deletion, as the loop's write does. A victim that is gone is left at that.
func (c *Cluster) Evict(victim, preemptor *corev1.Pod, node, cause string) {
	victim = current(c, victim)
	if victim == nil {
		return
	}
	eviction := Eviction{Victim: victim, Preemptor: preemptor, Node: node, Cause: cause, At: c.now}
	eviction.NeverRan = c.placed[victim.UID] || victim.Spec.NodeName == ""
	switch {
	case victim.DeletionTimestamp != nil:
	case c.pods != nil:
		eviction.NeverRan = victim.Spec.NodeName == ""
		eviction.ExceededBudgets = c.pods.budgets.exceededBy(victim)
		c.pods.replace(victim)
	case c.opts.Controllers&Budgets != 0 && !eviction.NeverRan:
		eviction.ExceededBudgets = c.disrupt(victim)
	}
	c.evictions = append(c.evictions, eviction)
	c.record(victim, "Preempted", cause)
	if victim.Spec.NodeName == "" {
		c.Delete(victim) // no kubelet has to confirm it
		return
	}
	c.terminate(victim, corev1.PodReasonPreemptionByScheduler)
}

// terminate starts the graceful deletion of a pod that is disrupted for some reason.
func (c *Cluster) terminate(victim *corev1.Pod, reason string) {
	leaving := shallowCopy(victim)
	grace := *cmp.Or(victim.Spec.TerminationGracePeriodSeconds, new(int64(corev1.DefaultTerminationGracePeriodSeconds)))
	if leaving.DeletionTimestamp == nil { // a second deletion does not prolong the first
		leaving.DeletionGracePeriodSeconds = &grace
		leaving.DeletionTimestamp = new(metav1.NewTime(c.Now().Add(time.Duration(grace) * time.Second)))
	}
	setCondition(leaving, corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
		Reason: reason})
	c.Set(leaving)
}

// disrupt takes a running pod out of its budgets, and returns those that had no disruption left.
func (c *Cluster) disrupt(victim *corev1.Pod) (exceeded []string) {
	for _, budget := range c.Budgets(victim) {
		if _, counted := budget.Status.DisruptedPods[victim.Name]; counted {
			continue
		}
		if budget.Status.DisruptionsAllowed <= 0 {
			exceeded = append(exceeded, budget.Name)
			continue
		}
		budget = shallowCopy(budget)
		budget.Status.DisruptionsAllowed--
		c.Set(budget)
	}
	return exceeded
}

// Budgets returns the PodDisruptionBudgets that cover a pod, by name.
func (c *Cluster) Budgets(pod *corev1.Pod) []*policyv1.PodDisruptionBudget {
	return c.budgets.Covering(pod.Namespace, pod.Labels)
}
