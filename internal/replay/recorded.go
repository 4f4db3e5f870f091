package replay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
)

// watchDelay is the most by which a recorder normally hears of an object after its creationTimestamp.
const watchDelay = 2 * time.Second

// FromRecording returns what a recording says of people and controllers, without what its scheduler decided:
//
//   - A pod arrives without its node, and runs for as long as it did.
//   - A service's replica is deleted when it was, since a rollout does not wait for it. So is a pod that never ran.
//   - A pod that was preempted, was moved or lost its node is one with its replacement. The replay may or may not evict it.
//     If nothing replaced it, it runs for as long as it was seen to.
//   - Claims come without the devices and volumes that they were given.
//
// The first state is not in the history. The caller adds Content.First.Objects, which it may change before.
func FromRecording(ctx context.Context, r *recording.Recording) (*History, *recording.Content, error) {
	b := &builder{
		History: &History{stops: map[types.UID]time.Duration{}, completions: map[types.UID]int{}},
		pods:    map[types.UID]*recordedPod{}, evicted: map[types.UID][]*recordedPod{},
		delayedClasses: map[string]bool{}, ours: map[types.UID]bool{}, timed: map[types.NamespacedName]int{},
		lostNodes: map[string]bool{},
	}
	content, err := r.Read(ctx, b.begin, b.take)
	if err != nil {
		return nil, nil, err
	}
	for _, owner := range slices.Sorted(maps.Keys(b.evicted)) {
		for _, victim := range b.evicted[owner] {
			b.cutShort(victim)
		}
	}
	for i := range b.events {
		if pod, _ := b.events[i].create.(*corev1.Pod); memcluster.Waits(pod) {
			b.History.pods++
		}
		b.events[i].pack()
	}
	b.start, b.end = content.First.At, content.Last.At
	return b.History, content, nil
}

type builder struct {
	*History
	pods           map[types.UID]*recordedPod   // those that exist, by their UID in the recording
	evicted        map[types.UID][]*recordedPod // by controller, if any: the evicted ones that are yet to be replaced
	timed          map[types.NamespacedName]int // how many pods of a name have ended after a run time
	lostNodes      map[string]bool              // those that have been deleted
	delayedClasses map[string]bool              // the StorageClasses whose claims wait for a scheduler
	ours           map[types.UID]bool           // the claims and volumes whose changes the replay makes itself
}

// recordedPod follows one pod of the recording.
type recordedPod struct {
	played                 *corev1.Pod // as the history has it at first
	boundAt, deleted, gone time.Time
	moving                 bool // the scheduler has asked for its eviction
	over                   bool // its end is in the history, or is not for the history to say
}

func (b *builder) begin(first recording.State) {
	for _, object := range first.Objects {
		if class, ok := object.(*storagev1.StorageClass); ok {
			b.noteClass(class)
		}
	}
	for i, object := range first.Objects {
		switch o := object.(type) {
		case *corev1.Pod:
			p := &recordedPod{played: o.DeepCopy(), over: evaluator.Finished(o) || o.DeletionTimestamp != nil}
			if o.Spec.NodeName != "" {
				p.boundAt = first.At
				if o.Status.StartTime != nil {
					p.boundAt = o.Status.StartTime.Time
				}
			}
			b.pods[o.UID], first.Objects[i] = p, p.played
		case *corev1.PersistentVolumeClaim:
			b.ours[o.UID] = b.waitsForScheduler(o)
		case *batchv1.Job:
			b.completions[o.UID] = 0
		}
	}
}

func (b *builder) noteClass(class *storagev1.StorageClass) {
	mode := class.VolumeBindingMode
	b.delayedClasses[class.Name] = mode != nil && *mode == storagev1.VolumeBindingWaitForFirstConsumer
}

func (b *builder) waitsForScheduler(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && b.delayedClasses[volumehelpers.GetPersistentVolumeClaimClass(claim)]
}

func (b *builder) take(c recording.Change) {
	was, _ := c.Before.(*corev1.Pod)
	is, _ := c.After.(*corev1.Pod)
	if node, isNode := cmp.Or(c.After, c.Before).(*corev1.Node); isNode {
		b.lostNodes[node.Name] = c.After == nil
	}
	switch {
	case c.Moving != "":
		if p := b.pods[c.Moving]; p != nil {
			p.moving = true
		}
	case c.Feed != nil:
		b.events = append(b.events, event{at: c.At, feed: c.Feed})
	case was == nil && is != nil:
		b.podCreated(c.At, is)
	case was != nil && is != nil:
		b.podChanged(c.At, was, is)
	case was != nil:
		b.podGone(c.At, was)
	case c.After != nil:
		b.objectSet(c.At, c.Before, c.After)
	default:
		delete(b.ours, metaOf(c.Before).GetUID())
		// The cluster in memory deletes a pod's own claims once that pod has gone.
		if owner := metav1.GetControllerOfNoCopy(metaOf(c.Before)); owner == nil || owner.Kind != "Pod" {
			b.events = append(b.events, event{at: c.At, remove: c.Before})
		}
	}
}

func (b *builder) objectSet(at time.Time, before, after runtime.Object) {
	switch o := after.(type) {
	case *storagev1.StorageClass:
		b.noteClass(o)
	case *resourcev1.ResourceClaim:
		if before != nil || o.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "" {
			return
		}
		claim := *o
		claim.Status = resourcev1.ResourceClaimStatus{}
		after = &claim
	case *corev1.PersistentVolumeClaim:
		if before == nil {
			b.ours[o.UID] = b.waitsForScheduler(o)
		} else if b.ours[o.UID] {
			return
		}
	case *corev1.PersistentVolume:
		if o.Spec.ClaimRef != nil && b.ours[o.Spec.ClaimRef.UID] {
			b.ours[o.UID] = true
		}
		if b.ours[o.UID] {
			return
		}
	case *policyv1.PodDisruptionBudget:
		if was, known := before.(*policyv1.PodDisruptionBudget); known &&
			equality.Semantic.DeepEqual(was.Spec, o.Spec) {
			return
		}
	}
	b.events = append(b.events, event{at: at, edit: after})
}

func (b *builder) podCreated(at time.Time, pod *corev1.Pod) {
	p := b.replaced(pod)
	if p == nil {
		p = &recordedPod{played: memcluster.Unscheduled(pod)}
		if pod.Spec.NodeName != "" && !scheduled(pod) {
			p.played.Spec.NodeName = pod.Spec.NodeName // it was made for that node, as a static pod is
		}
		if at.Sub(pod.CreationTimestamp.Time).Abs() < watchDelay || pod.CreationTimestamp.After(at) {
			p.played.CreationTimestamp = metav1.NewTime(at) // which has the fraction of the second
		}
		if earlier := b.timed[nameOf(pod)]; earlier > 0 { // which may still be there, if the replay has delayed it
			p.played.Name = fmt.Sprint(pod.Name, "-", earlier+1)
		}
		b.events = append(b.events, event{at: at, create: p.played})
	}
	b.pods[pod.UID] = p
	b.advance(at, p, pod)
}

// scheduled tells a pod that was first seen after its bind, as happens after a gap, from one that was created
// on a node.
func scheduled(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return !mirror && hasCondition(pod, corev1.PodScheduled, "")
}

func hasCondition(pod *corev1.Pod, kind corev1.PodConditionType, reason string) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == kind && c.Status == corev1.ConditionTrue && (reason == "" || c.Reason == reason)
	})
}

// replaced returns the record for a new pod that takes an evicted one's place, or else nil.
func (b *builder) replaced(pod *corev1.Pod) *recordedPod {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || len(b.evicted[owner.UID]) == 0 {
		return nil
	}
	waiting := b.evicted[owner.UID]
	// A StatefulSet's pod comes back under its name, and a Job's with its labels.
	i := slices.IndexFunc(waiting, func(p *recordedPod) bool { return p.played.Name == pod.Name })
	if i < 0 {
		i = slices.IndexFunc(waiting, func(p *recordedPod) bool { return maps.Equal(p.played.Labels, pod.Labels) })
	}
	victim := waiting[max(i, 0)]
	if b.evicted[owner.UID] = slices.Delete(waiting, max(i, 0), max(i, 0)+1); len(b.evicted[owner.UID]) == 0 {
		delete(b.evicted, owner.UID)
	}
	return &recordedPod{played: victim.played}
}

func (b *builder) podChanged(at time.Time, was, is *corev1.Pod) {
	p := b.pods[is.UID]
	before, after := memcluster.Unscheduled(was), memcluster.Unscheduled(is)
	same := maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) &&
		equality.Semantic.DeepEqual(before.Spec, after.Spec) && equality.Semantic.DeepEqual(before.Status, after.Status)
	if !same && !p.over && p.played.UID == is.UID {
		after.Name = p.played.Name
		b.events = append(b.events, event{at: at, edit: after})
	}
	b.advance(at, p, is)
}

// advance notes how far a pod's life has come.
func (b *builder) advance(at time.Time, p *recordedPod, pod *corev1.Pod) {
	if p.boundAt.IsZero() && pod.Spec.NodeName != "" {
		p.boundAt = at
		if started := pod.Status.StartTime; started != nil && at.Sub(started.Time) > watchDelay {
			p.boundAt = started.Time
		}
	}
	if p.deleted.IsZero() && pod.DeletionTimestamp != nil {
		p.deleted = at
	}
	switch {
	case p.over:
	case hasCondition(pod, corev1.DisruptionTarget, corev1.PodReasonPreemptionByScheduler),
		b.lostNodes[pod.Spec.NodeName] && (pod.DeletionTimestamp != nil || evaluator.Finished(pod)),
		hasCondition(pod, corev1.DisruptionTarget, "EvictionByEvictionAPI") && p.moving:
		b.awaitReplacement(p)
	case evaluator.Finished(pod):
		b.finish(at, p)
	}
}

func (b *builder) awaitReplacement(p *recordedPod) {
	var controller types.UID
	if owner := metav1.GetControllerOfNoCopy(p.played); owner != nil {
		controller = owner.UID
	}
	p.over, b.evicted[controller] = true, append(b.evicted[controller], p)
}

func (b *builder) podGone(at time.Time, pod *corev1.Pod) {
	p := b.pods[pod.UID]
	delete(b.pods, pod.UID)
	if p.gone = at; !p.deleted.IsZero() {
		b.stops[p.played.UID] = at.Sub(p.deleted)
	}
	if evaluator.Finished(p.played) { // from the start
		b.events = append(b.events, event{at: at, remove: p.played})
	} else if !p.over && b.lostNodes[pod.Spec.NodeName] {
		b.awaitReplacement(p)
	} else if !p.over {
		b.finish(at, p)
	}
	if _, timed := p.played.Annotations[memcluster.RunsForAnnotation]; timed || p.over && metav1.GetControllerOfNoCopy(pod) == nil {
		b.timed[nameOf(pod)]++
	}
}

func nameOf(pod *corev1.Pod) types.NamespacedName {
	return types.NamespacedName{Namespace: pod.Namespace, Name: pod.Name}
}

// cutShort ends a pod that was evicted and never replaced. It outlasts its eviction, so that the replay too must decide
// on that, and it does not start over.
func (b *builder) cutShort(p *recordedPod) {
	if p.gone.IsZero() {
		return
	}
	at := p.gone.Add(watchDelay)
	b.finish(at, p)
	b.events = append(b.events, event{at: at, remove: p.played, ifRestarted: true})
}

// finish puts a pod's end in the history.
func (b *builder) finish(at time.Time, p *recordedPod) {
	p.over = true
	serves := p.played.Spec.RestartPolicy == corev1.RestartPolicyAlways && metav1.GetControllerOfNoCopy(p.played) != nil
	if p.boundAt.IsZero() || serves {
		b.events = append(b.events, event{at: at, remove: p.played})
		return
	}
	metav1.SetMetaDataAnnotation(&p.played.ObjectMeta, memcluster.RunsForAnnotation, max(at.Sub(p.boundAt), 0).String())
}
