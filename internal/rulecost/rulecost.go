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
	// A trial places trialPods, and then tries at most preemptors of them again, so large that they must evict.
	trialPods, preemptors = 200, 10
	// Each of the two parts ends early once it has taken partLimit of CPU time, if it has had leastPods.
	partLimit, leastPods = 3 * time.Second, 4
)

// Cost is what one rule takes for a pod.
type Cost struct {
	Policy string `json:"policy"`
	Rule   string `json:"rule"`
	// Pods is how many pods reached the rule. With none, the other fields are empty.
	Pods int `json:"pods"`
	// Ratio is Millis over the time of all shipped rules together, when they run alone on the same pods.
	Ratio float64 `json:"ratio"`
	// Millis is the mean for the later half of the pods, which find the caches filled.
	Millis float64 `json:"cpuMillisPerPod"`
	// WorstMillis is the most for one pod, which is usually the first.
	WorstMillis float64 `json:"worstCpuMillis"`
	// Preempting tells that the figures are for pods that must evict others.
	Preempting bool `json:"preempting,omitempty"`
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
	parts        [2][]*corev1.Pod // the ordinary pods, and the preemptors
	baseline     [2]time.Duration // the shipped rules' time for one pod of each part; 0 until it is needed
	shipped      *evaluator.PolicySet
}

// NewTrial takes the pods to place from the objects: copies of the pending ones, and then of some that run.
func NewTrial(ctx context.Context, objects []runtime.Object, newEvaluator NewEvaluator) (*Trial, error) {
	shipped, err := evaluator.Compile(ctx, nil, evaluator.Builtin())
	if err != nil {
		return nil, err
	}
	t := &Trial{state: evaluator.NewCluster(objects...), newEvaluator: newEvaluator, shipped: shipped}
	models := modelPods(objects)
	if len(models) == 0 || t.Nodes() == 0 {
		return nil, fmt.Errorf("the cluster has %d nodes and %d pods; it needs a node and a pod", t.Nodes(), len(models))
	}
	for i := range trialPods {
		t.parts[0] = append(t.parts[0], pendingCopy(models[i%len(models)], i))
	}
	for i := range preemptors {
		t.parts[1] = append(t.parts[1], t.preemptor(pendingCopy(models[i%len(models)], trialPods+i)))
	}
	return t, nil
}

// Nodes returns the size of the cluster.
func (t *Trial) Nodes() int { return len(t.state.Live()) }

// Measure returns the cost of each rule of one policy of a set. The only error is ctx's.
func (t *Trial) Measure(ctx context.Context, set *evaluator.PolicySet, policy evaluator.PolicyInfo) ([]Cost, error) {
	var runs [2]*run
	var costs []Cost
	for _, rule := range policy.Rules {
		part := 0
		if rule.Name == "deny_eviction" || rule.Name == "allow_eviction" || rule.Name == "eviction_cost" {
			part = 1
		}
		if runs[part] == nil {
			runs[part] = t.place(ctx, set, t.parts[part])
		}
		r, name := runs[part], ruleName{policy.Name, rule.Name}
		cost := Cost{Policy: policy.Name, Rule: rule.Name, Error: r.errors[name]}
		if times := r.byRule[name]; len(times) > 0 {
			cost.Pods, cost.Preempting = len(times), part == 1
			cost.Ratio = float64(settled(times)) / float64(t.baselineOf(ctx, part))
			cost.Millis, cost.WorstMillis = millis(settled(times)), millis(slices.Max(times))
			cost.Hotspot = r.evaluator.Hotspot(ctx, policy.Name, rule.Name, r.slowestFirst(name))
		}
		costs = append(costs, cost)
	}
	return costs, ctx.Err()
}

func (t *Trial) baselineOf(ctx context.Context, part int) time.Duration {
	if t.baseline[part] == 0 {
		t.baseline[part] = max(settled(t.place(ctx, t.shipped, t.parts[part]).totals), 1)
	}
	return t.baseline[part]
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

// place puts the pods on their nodes one by one, and takes them off again at the end.
func (t *Trial) place(ctx context.Context, set *evaluator.PolicySet, pods []*corev1.Pod) *run {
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
	for i, pod := range pods {
		if ctx.Err() != nil || spent > partLimit && i >= leastPods {
			break
		}
		clear(took)
		_, failures := r.evaluator.Ranking(ctx, pod)
		decision := r.evaluator.Decide(ctx, pod)
		if decision.Outcome() == evaluator.JoinGang { // the rules that see nodes run only now
			failures = append(failures, r.evaluator.DecideGang(ctx, []*corev1.Pod{pod}, nil).Errors...)
		}
		for _, failure := range append(failures, decision.Errors...) {
			name := ruleName{failure.Policy, failure.Rule}
			r.errors[name] = cmp.Or(r.errors[name], failure.Message)
		}
		var total time.Duration
		for name, cpu := range took {
			total += cpu
			r.byRule[name], r.reached[name] = append(r.byRule[name], cpu), append(r.reached[name], pod)
		}
		r.totals, spent = append(r.totals, total), spent+total
		if decision.Node != "" {
			t.state.Assume(pod, decision.Node)
		}
	}
	for _, pod := range pods {
		t.state.Forget(pod.UID)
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

// modelPods returns the pending pods, and enough of the running ones, taken evenly, to make up a trial.
func modelPods(objects []runtime.Object) []*corev1.Pod {
	var models, running []*corev1.Pod
	for _, object := range objects {
		switch pod, ok := object.(*corev1.Pod); {
		case !ok || evaluator.Finished(pod):
		case pod.Spec.NodeName == "":
			models = append(models, pod)
		default:
			running = append(running, pod)
		}
	}
	wanted := min(trialPods-len(models), len(running))
	for i := range wanted {
		models = append(models, running[i*len(running)/wanted])
	}
	return models
}

func pendingCopy(model *corev1.Pod, number int) *corev1.Pod {
	pod := model.DeepCopy()
	pod.Name = fmt.Sprint(pod.Name, "-trial-", number)
	pod.UID = types.UID(pod.Namespace + "/" + pod.Name)
	pod.Spec.NodeName, pod.Spec.SchedulingGates, pod.DeletionTimestamp = "", nil, nil
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, ResourceClaimStatuses: pod.Status.ResourceClaimStatuses}
	return pod
}

// preemptor gives a pod a high priority, and has it ask for a little more CPU than any node has free.
func (t *Trial) preemptor(pod *corev1.Pod) *corev1.Pod {
	const highestOfUsers = 1_000_000_000
	var mostFree int64
	for _, slot := range t.state.Live() {
		offered, requested := t.state.Room(slot, string(corev1.ResourceCPU))
		mostFree = max(mostFree, offered-requested)
	}
	pod.Spec.Priority, pod.Spec.PreemptionPolicy = new(int32(highestOfUsers)), nil
	pod.Spec.Resources = &corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: *resource.NewMilliQuantity(mostFree+1, resource.DecimalSI)},
	}
	return pod
}
