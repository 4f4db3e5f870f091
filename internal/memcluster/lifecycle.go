package memcluster

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// RunsForAnnotation on a pod is the time from its bind to its end, as a duration. A cluster with
// a Lifecycle takes it off the pod, so that no policy sees it. A pod without it runs for ever.
const RunsForAnnotation = "policy-scheduler/runs-for"

// RunsFor reads a pod's RunsForAnnotation.
func RunsFor(pod *corev1.Pod) (d time.Duration, given bool, err error) {
	text, given := pod.Annotations[RunsForAnnotation]
	if !given {
		return 0, false, nil
	}
	if d, err = time.ParseDuration(text); err != nil || d < 0 {
		return 0, false,
			fmt.Errorf("the annotation %s is %q; give a duration such as 90s or 1h30m", RunsForAnnotation, text)
	}
	return d, true, nil
}

// Lifecycle plays the kubelets, the workloads' controllers and the disruption controller:
//
//   - A bound pod becomes Running and Ready, and ends after its RunsForAnnotation.
//   - It then has Succeeded, and stays for as long as other pods of its gang or controller have yet to end.
//     One whose restartPolicy is Always cannot succeed, and is deleted.
//   - A terminating pod keeps its room for its grace period.
//   - Once an evicted or failed pod is gone, its controller makes it again: same name, new UID, all its run time.
//   - A budget's status follows its pods.
//
// The zero value has no delays but the grace periods.
type Lifecycle struct {
	// StartDelay is the time from a pod's bind until it is Running and Ready.
	StartDelay time.Duration
	// ReplaceDelay is the time from a pod's end until its replacement is created.
	ReplaceDelay time.Duration
	// BudgetLag is the time from a change to a pod until its budgets' status shows it.
	BudgetLag time.Duration
	// Completions says, by a Job's UID, how many more of its pods are to follow those that end. It is counted down.
	Completions map[types.UID]int
	// Linger, if set, says how much of its grace period a terminating pod takes.
	Linger func(pod *corev1.Pod, grace time.Duration) time.Duration
}

// podLives carries out a Lifecycle. It holds nothing of a pod that is gone.
type podLives struct {
	Lifecycle
	c        *Cluster
	lives    map[types.UID]*life
	families map[family]*familyRecord
	budgets  *budgetController
	restarts int
}

// life is what the cluster knows of a stored pod besides its object.
type life struct {
	runsFor          time.Duration
	finite           bool
	start, end, gone *timer
	replacement      *replacement // set once the pod has been evicted or has failed, if it has a controller
}

// family names the pods among which one that has Succeeded may still count towards a gang.
type family struct{ namespace, kind, name string }

type familyRecord struct {
	unfinished int // pods that have not ended, or are yet to be created
	succeeded  []*corev1.Pod
}

func familyOf(pod *corev1.Pod) (f family, has bool) {
	if gang := pod.Labels["policy-scheduler/gang"]; gang != "" {
		return family{pod.Namespace, "gang", gang}, true
	}
	if group := pod.Spec.SchedulingGroup; group != nil && group.PodGroupName != nil {
		return family{pod.Namespace, "PodGroup", *group.PodGroupName}, true
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return family{pod.Namespace, owner.Kind, owner.Name}, true
	}
	return family{}, false
}

func newPodLives(c *Cluster, lifecycle Lifecycle) *podLives {
	return &podLives{
		Lifecycle: lifecycle, c: c, budgets: newBudgetController(c, lifecycle.BudgetLag),
		lives: map[types.UID]*life{}, families: map[family]*familyRecord{},
	}
}

// timestamp is the present time as the API server stores it.
func (c *Cluster) timestamp() metav1.Time { return metav1.NewTime(c.now.Truncate(time.Second)) }

// admit returns a pod as it is to be stored. An annotation that RunsFor refuses counts as none.
func (p *podLives) admit(pod *corev1.Pod) *corev1.Pod {
	l := p.lives[pod.UID]
	if l == nil {
		l = &life{}
		p.lives[pod.UID] = l
	}
	if _, annotated := pod.Annotations[RunsForAnnotation]; !annotated {
		return pod
	}
	l.runsFor, l.finite, _ = RunsFor(pod)
	pod = shallowCopy(pod)
	pod.Annotations = maps.Clone(pod.Annotations)
	delete(pod.Annotations, RunsForAnnotation)
	return pod
}

// track sets the timers that a change calls for. It changes no object itself.
func (p *podLives) track(before, after runtime.Object) {
	p.budgets.track(before, after)
	was, _ := before.(*corev1.Pod)
	is, _ := after.(*corev1.Pod)
	if is != nil && !evaluator.Finished(is) {
		p.expect(is, +1)
		p.schedule(is)
	}
	if was != nil && (is == nil || is.UID != was.UID) {
		p.forget(was)
	}
	if was != nil && !evaluator.Finished(was) {
		p.expect(was, -1)
	}
}

func (p *podLives) schedule(pod *corev1.Pod) {
	l, line := p.lives[pod.UID], &p.c.timeline
	then := func(do func(*corev1.Pod)) func() {
		k, uid := keyOf(pod), pod.UID
		return func() {
			if stored, _ := p.c.objects[k].(*corev1.Pod); stored != nil && stored.UID == uid {
				do(stored)
			}
		}
	}
	if pod.DeletionTimestamp != nil && l.gone == nil {
		line.cancel(l.end)
		l.gone = line.add(p.goneAt(pod), then(func(pod *corev1.Pod) { p.c.Delete(pod) }))
	}
	if pod.Spec.NodeName == "" || pod.DeletionTimestamp != nil {
		return
	}
	saysIfReady := slices.ContainsFunc(pod.Status.Conditions,
		func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	if l.start == nil && (pod.Status.Phase != corev1.PodRunning || !saysIfReady) {
		l.start = line.add(p.c.now.Add(p.StartDelay), then(p.start))
	}
	if l.end == nil && l.finite {
		began := p.c.now
		if earlier := pod.Status.StartTime; earlier != nil && earlier.Unix() < began.Unix() {
			began = earlier.Time
		}
		l.end = line.add(began.Add(l.runsFor), then(p.end))
	}
}

func (p *podLives) goneAt(pod *corev1.Pod) time.Time {
	if p.Linger == nil || pod.DeletionGracePeriodSeconds == nil {
		return pod.DeletionTimestamp.Time
	}
	grace := time.Duration(*pod.DeletionGracePeriodSeconds) * time.Second
	return pod.DeletionTimestamp.Add(p.Linger(pod, grace) - grace)
}

func (p *podLives) start(pod *corev1.Pod) {
	if !evaluator.Finished(pod) {
		pod = shallowCopy(pod)
		markRunning(pod, p.c.timestamp())
		p.c.Set(pod)
	}
}

func markRunning(pod *corev1.Pod, now metav1.Time) {
	pod.Status.Phase = corev1.PodRunning
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = &now
	}
	setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: now})
}

// end finishes a pod whose time is up.
func (p *podLives) end(pod *corev1.Pod) {
	if evaluator.Finished(pod) {
		return
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && p.Completions[owner.UID] > 0 {
		p.succeed(pod, owner.UID)
		return
	}
	f, has := familyOf(pod)
	if !has || pod.Spec.RestartPolicy == corev1.RestartPolicyAlways || p.families[f].unfinished == 1 {
		p.c.Delete(pod)
		return
	}
	pod = shallowCopy(pod)
	pod.Status.Phase = corev1.PodSucceeded
	setCondition(pod, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse})
	p.families[f].succeeded = append(p.families[f].succeeded, pod)
	p.c.Set(pod)
	p.c.reconciler.releaseClaimsOf(pod)
}

// expect counts a pod among the unfinished ones of its family, or with -1 no longer.
func (p *podLives) expect(pod *corev1.Pod, delta int) {
	f, has := familyOf(pod)
	if !has {
		return
	}
	record := p.families[f]
	if record == nil {
		record = &familyRecord{}
		p.families[f] = record
	}
	if record.unfinished += delta; record.unfinished > 0 {
		return
	}
	delete(p.families, f)
	if len(record.succeeded) > 0 {
		p.c.At(p.c.now, func() {
			for _, pod := range record.succeeded {
				if current(p.c, pod) != nil {
					p.c.Delete(pod)
				}
			}
		})
	}
}

// forget drops the life of a pod that is gone, and has it replaced if that is due.
func (p *podLives) forget(pod *corev1.Pod) {
	l := p.lives[pod.UID]
	delete(p.lives, pod.UID)
	for _, t := range []*timer{l.start, l.end, l.gone} {
		p.c.timeline.cancel(t)
	}
	if claims := p.ownedClaims(pod); len(claims) > 0 {
		p.c.At(p.c.now, func() { p.collect(claims) })
	}
	if l.replacement != nil {
		p.expect(pod, +1)
		p.c.At(p.c.now.Add(p.ReplaceDelay), func() {
			p.create(l.replacement)
			p.expect(pod, -1)
		})
	}
}
