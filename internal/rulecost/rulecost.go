// Package rulecost measures the CPU time that rules take: on a trial cluster for check --cost, and in a running
// scheduler.
package rulecost

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

var shippedSource = evaluator.Builtin().Name

const (
	// A trial has trialPods to place, as many that run, and preemptors that are so large that they must evict.
	trialPods, preemptors = 200, 10
	// A run ends early once it has taken runLimit of CPU time, if it has had leastPods.
	runLimit, leastPods = 3 * time.Second, 4
)

// baselineOf returns the task whose cost under the shipped rules this one is compared with.
// They neither reclaim nor ask for moves.
func baselineOf(t evaluator.Task) evaluator.Task {
	if t == evaluator.Preempting || t == evaluator.Reclaiming {
		return evaluator.Preempting
	}
	return evaluator.Placing
}

// gates are the rules that can keep pods from a policy's others, in the order in which they do.
var gates = []string{"applies", "node_names", "gang", "deny", "deny_eviction"}

// Cost is what one rule takes for a pod.
type Cost struct {
	Policy string `json:"policy"`
	Rule   string `json:"rule"`
	// Pods is how many pods reached the rule. With none, the fields after Disabled are empty.
	Pods int `json:"pods"`
	// Disabled tells that the policy's settings turn the rule off.
	Disabled bool           `json:"disabled,omitempty"`
	Task     evaluator.Task `json:"task,omitempty"`
	// Without lists the policy's rules that were left out, since no pod reached this one with them.
	Without []string `json:"without,omitempty"`
	// Ratio is Millis over the time that all shipped rules together take for a pod, when they run alone.
	// That pod is one that preempts if the rule is about victims, and otherwise one that is placed.
	Ratio float64 `json:"ratio"`
	// Millis is the mean for the later half of the pods, which find the caches filled.
	Millis float64 `json:"cpuMillisPerPod"`
	// WorstMillis is the most for one pod, which is usually the first.
	WorstMillis float64 `json:"worstCpuMillis"`
	// Error is the rule's first failure.
	Error string `json:"error,omitempty"`
	// Hotspot is the expression that takes the most time, or nil. Its message is a cause, or empty.
	Hotspot *evaluator.FileError `json:"-"`
}

// NewEvaluator returns an evaluator with a set in force, and its feeds filled.
type NewEvaluator func(*evaluator.Cluster, *evaluator.PolicySet, evaluator.Options) *evaluator.Evaluator

// Trial is a cluster, and the pods to place in it.
type Trial struct {
	state        *evaluator.Cluster
	newEvaluator NewEvaluator
	pods         map[evaluator.Task][]*corev1.Pod
	baselines    map[evaluator.Task]time.Duration // the shipped rules' time for one pod, once it has been needed
	shipped      *evaluator.PolicySet
}

// NewTrial takes the pods to place from the objects: copies of the pending ones that fit somewhere,
// and of running ones, which get at least half the places if there are so many.
func NewTrial(ctx context.Context, objects []runtime.Object, newEvaluator NewEvaluator) (*Trial, error) {
	shipped, err := evaluator.Compile(ctx, nil, evaluator.Builtin())
	if err != nil {
		return nil, err
	}
	t := &Trial{
		state: evaluator.NewCluster(objects...), newEvaluator: newEvaluator, shipped: shipped,
		pods: map[evaluator.Task][]*corev1.Pod{}, baselines: map[evaluator.Task]time.Duration{},
	}
	pending, running := t.podsAmong(objects)
	if pods := len(pending) + len(running); pods == 0 || t.Nodes() == 0 {
		return nil, fmt.Errorf("the cluster has %d nodes and %d pods; it needs a node and a pod", t.Nodes(), pods)
	}
	models := t.placeable(ctx, sample(pending, trialPods-min(len(running), trialPods/2)))
	if models = append(models, sample(running, trialPods-len(models))...); len(models) == 0 {
		models = pending
	}
	for i := range trialPods {
		t.pods[evaluator.Placing] = append(t.pods[evaluator.Placing], pendingCopy(models[i%len(models)], i))
	}
	for i := range preemptors {
		const highestOfUsers = 1_000_000_000
		peer := t.tooLarge(pendingCopy(models[i%len(models)], trialPods+i))
		superior := peer.DeepCopy()
		superior.Spec.Priority = new(int32(highestOfUsers))
		t.pods[evaluator.Reclaiming] = append(t.pods[evaluator.Reclaiming], peer)
		t.pods[evaluator.Preempting] = append(t.pods[evaluator.Preempting], superior)
	}
	t.pods[evaluator.Moving] = sample(running, trialPods)
	return t, nil
}

// Nodes returns the size of the cluster.
func (t *Trial) Nodes() int { return len(t.state.Live()) }

// Measure returns the cost of each rule of one policy of a set. The only error is ctx's.
func (t *Trial) Measure(ctx context.Context, set *evaluator.PolicySet, policy evaluator.PolicyInfo) ([]Cost, error) {
	m := measurement{trial: t, set: set, policy: policy, runs: map[runKey]*run{}}
	var costs []Cost
	for _, rule := range policy.Rules {
		cost := Cost{Policy: policy.Name, Rule: rule.Name, Disabled: rule.Off}
		if !rule.Off {
			m.fill(ctx, &cost, rule.Tasks)
		}
		costs = append(costs, cost)
	}
	return costs, ctx.Err()
}

// measurement is the runs of one policy, which its rules share.
type measurement struct {
	trial  *Trial
	set    *evaluator.PolicySet
	policy evaluator.PolicyInfo
	runs   map[runKey]*run
}

type runKey struct {
	task    evaluator.Task
	without string
}

// fill takes a rule's cost from the first run in which pods reach it. It leaves out ever more of the policy's gates.
func (m *measurement) fill(ctx context.Context, cost *Cost, tasks []evaluator.Task) {
	name := ruleName{cost.Policy, cost.Rule}
	own := slices.DeleteFunc(slices.Clone(gates), func(gate string) bool {
		return gate == cost.Rule ||
			!slices.ContainsFunc(m.policy.Rules, func(r evaluator.RuleInfo) bool { return r.Name == gate && !r.Off })
	})
	for n := range len(own) + 1 {
		for _, task := range tasks {
			key := runKey{task, fmt.Sprint(own[:n])}
			if m.runs[key] == nil {
				m.runs[key] = m.trial.run(ctx, m.set.Without(cost.Policy, own[:n]), cost.Policy, task)
			}
			r := m.runs[key]
			if times := r.byRule[name]; len(times) > 0 {
				cost.Pods, cost.Task, cost.Without, cost.Error = len(times), task, own[:n], r.errors[name]
				cost.Ratio = float64(settled(times)) / float64(m.trial.baseline(ctx, baselineOf(task)))
				cost.Millis, cost.WorstMillis = millis(settled(times)), millis(slices.Max(times))
				cost.Hotspot = r.evaluator.Hotspot(ctx, cost.Policy, cost.Rule, r.slowestFirst(name))
				return
			}
		}
	}
}

func (t *Trial) baseline(ctx context.Context, task evaluator.Task) time.Duration {
	if t.baselines[task] == 0 {
		t.baselines[task] = max(settled(t.run(ctx, t.shipped, "", task).totals), 1)
	}
	return t.baselines[task]
}

// run is the CPU times of some pods under one set.
type run struct {
	evaluator *evaluator.Evaluator
	totals    []time.Duration              // of all rules, for each pod
	byRule    map[ruleName][]time.Duration // for each pod that reached the rule
	reached   map[ruleName][]*corev1.Pod   // those pods
	errors    map[ruleName]string
}

// slowestFirst returns the pods that reached a rule, which may do its work for only some of them.
func (r *run) slowestFirst(name ruleName) []*corev1.Pod {
	took := map[*corev1.Pod]time.Duration{}
	for i, pod := range r.reached[name] {
		took[pod] = r.byRule[name][i]
	}
	return slices.SortedStableFunc(slices.Values(r.reached[name]), func(a, b *corev1.Pod) int { return cmp.Compare(took[b], took[a]) })
}

// run rehearses a task's pods one by one. Those that get a node stay on it until the end.
func (t *Trial) run(ctx context.Context, set *evaluator.PolicySet, policy string, task evaluator.Task) *run {
	took := map[ruleName]time.Duration{}
	options := evaluator.Options{NoBreakers: true, ObserveCPU: func(times []evaluator.RuleTime) {
		for _, one := range times {
			took[ruleName{one.Policy, one.Rule}] += one.CPU
		}
	}}
	r := &run{
		evaluator: t.newEvaluator(t.state, set, options),
		byRule:    map[ruleName][]time.Duration{}, reached: map[ruleName][]*corev1.Pod{}, errors: map[ruleName]string{},
	}
	var spent time.Duration
	for i, pod := range t.pods[task] {
		if ctx.Err() != nil || spent > runLimit && i >= leastPods {
			break
		}
		clear(took)
		node, failures := r.evaluator.Rehearse(ctx, policy, pod)
		for _, failure := range failures {
			name := ruleName{failure.Policy, failure.Rule}
			r.errors[name] = cmp.Or(r.errors[name], failure.Message)
		}
		var total time.Duration
		for name, cpu := range took {
			total += cpu
			r.byRule[name], r.reached[name] = append(r.byRule[name], cpu), append(r.reached[name], pod)
		}
		r.totals, spent = append(r.totals, total), spent+total
		if node != "" {
			t.state.Assume(pod, node)
			defer t.state.Forget(pod.UID)
		}
	}
	return r
}

// settled returns the mean of the later half of the times.
func settled(times []time.Duration) time.Duration {
	later := times[len(times)/2:]
	var sum time.Duration
	for _, one := range later {
		sum += one
	}
	return sum / time.Duration(max(len(later), 1))
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func (t *Trial) podsAmong(objects []runtime.Object) (pending, running []*corev1.Pod) {
	for _, object := range objects {
		switch pod, ok := object.(*corev1.Pod); {
		case !ok || evaluator.Finished(pod):
		case pod.Spec.NodeName == "":
			pending = append(pending, pod)
		default:
			if _, exists := t.state.Slot(pod.Spec.NodeName); exists {
				running = append(running, pod)
			}
		}
	}
	return pending, running
}

// sample takes at most n of the pods, evenly.
func sample(pods []*corev1.Pod, n int) (taken []*corev1.Pod) {
	n = min(n, len(pods))
	for i := range n {
		taken = append(taken, pods[i*len(pods)/n])
	}
	return taken
}

// placeable removes the pods that the shipped rules refuse on every node, since those would reach no other rule.
func (t *Trial) placeable(ctx context.Context, pods []*corev1.Pod) []*corev1.Pod {
	e := t.newEvaluator(t.state, t.shipped, evaluator.Options{NoBreakers: true})
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		decision := e.Decide(ctx, pendingCopy(pod, 0))
		return decision.Node == "" && decision.Outcome() != evaluator.JoinGang
	})
}

func pendingCopy(model *corev1.Pod, number int) *corev1.Pod {
	pod := model.DeepCopy()
	pod.Name = fmt.Sprint(pod.Name, "-trial-", number)
	pod.UID = types.UID(pod.Namespace + "/" + pod.Name)
	pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.DeletionTimestamp = "", nil, nil
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses}
	return pod
}

// tooLarge has a pod ask for a little more CPU than any node has free, and lets it preempt.
func (t *Trial) tooLarge(pod *corev1.Pod) *corev1.Pod {
	var mostFree int64
	for _, slot := range t.state.Live() {
		offered, requested := t.state.Room(slot, string(corev1.ResourceCPU))
		mostFree = max(mostFree, offered-requested)
	}
	pod.Spec.PreemptionPolicy = nil
	pod.Spec.Resources = &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(mostFree+1, resource.DecimalSI)},
	}
	return pod
}
