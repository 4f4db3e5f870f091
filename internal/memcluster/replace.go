package memcluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// restartMark separates the UID that a pod first had from the number of a restart.
const restartMark = "~restart-"

// FirstUID returns the UID that an object had before a Lifecycle made it again, or else the one given.
func FirstUID(uid types.UID) types.UID {
	first, _, _ := strings.Cut(string(uid), restartMark)
	return types.UID(first)
}

// replacement is a pod that is to be made again, with the claims that were made for it alone.
type replacement struct {
	pod    *corev1.Pod
	claims []runtime.Object
	// uid is set if the pod is a Job's next one, and so not the same pod starting over.
	uid types.UID
}

// Fail ends a pod at once, as a crash or the loss of its node does. With a Lifecycle, its controller
// replaces it. The pod is deleted, since the scheduler's watch leaves out failed pods.
func (c *Cluster) Fail(pod *corev1.Pod) {
	if pod = current(c, pod); pod == nil || evaluator.Finished(pod) {
		return
	}
	if c.pods != nil && pod.DeletionTimestamp == nil {
		c.pods.replace(pod)
	}
	c.Delete(pod)
}

// replace has a stored pod made again once it is gone, if it has a controller.
func (p *podLives) replace(pod *corev1.Pod) {
	if metav1.GetControllerOfNoCopy(pod) == nil {
		return
	}
	l := p.lives[pod.UID]
	fresh := Unscheduled(pod)
	if l.finite {
		metav1.SetMetaDataAnnotation(&fresh.ObjectMeta, RunsForAnnotation, l.runsFor.String())
	}
	l.replacement = &replacement{pod: fresh}
	for _, claim := range p.ownedClaims(pod) {
		if devices, ok := claim.(*resourcev1.ResourceClaim); !ok || !binder.IsExtendedClaim(devices, pod.UID) {
			l.replacement.claims = append(l.replacement.claims, claim)
		}
	}
}

// succeed ends a Job's pod, and has the Job's next one made in its likeness.
func (p *podLives) succeed(pod *corev1.Pod, job types.UID) {
	p.replace(pod)
	p.lives[pod.UID].replacement.uid = types.UID(fmt.Sprint(job, "-completion-", p.Completions[job]))
	p.Completions[job]--
	p.c.Delete(pod)
}

// Unscheduled returns a pod as it was before any scheduler or kubelet wrote to it. The copy has its own annotations.
func Unscheduled(pod *corev1.Pod) *corev1.Pod {
	fresh := shallowCopy(pod)
	fresh.Annotations = maps.Clone(pod.Annotations)
	delete(fresh.Annotations, loop.RevisionAnnotation)
	delete(fresh.Annotations, evaluator.DecisionAnnotation)
	fresh.DeletionTimestamp, fresh.DeletionGracePeriodSeconds = nil, nil
	fresh.Spec.NodeName = ""
	fresh.Status = corev1.PodStatus{
		Phase: corev1.PodPending, QOSClass: pod.Status.QOSClass,
		ResourceClaimStatuses: pod.Status.ResourceClaimStatuses,
	}
	return fresh
}

// create makes a replacement, unless another pod has taken its name meanwhile.
func (p *podLives) create(r *replacement) {
	if p.c.objects[keyOf(r.pod)] != nil {
		return
	}
	p.restarts++
	renew := func(object metav1.Object) {
		object.SetUID(types.UID(fmt.Sprint(FirstUID(object.GetUID()), restartMark, p.restarts)))
		object.SetCreationTimestamp(p.c.timestamp())
	}
	oldUID := r.pod.UID
	renew(r.pod)
	r.pod.UID = cmp.Or(r.uid, r.pod.UID)
	for _, claim := range r.claims {
		claim = claim.DeepCopyObject()
		renew(metaOf(claim))
		owners := metaOf(claim).GetOwnerReferences()
		owners[slices.IndexFunc(owners, func(o metav1.OwnerReference) bool { return o.UID == oldUID })].UID = r.pod.UID
		switch o := claim.(type) {
		case *resourcev1.ResourceClaim:
			o.Status = resourcev1.ResourceClaimStatus{}
		case *corev1.PersistentVolumeClaim:
			if selectedNode(o) == "" {
				o.UID = FirstUID(o.UID) // it keeps a volume that no scheduler had a part in
				break
			}
			o.Spec.VolumeName, o.Status = "", corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}
			delete(o.Annotations, volumehelpers.AnnSelectedNode)
			delete(o.Annotations, volumehelpers.AnnBindCompleted)
		}
		p.c.Set(claim)
	}
	p.c.Set(r.pod)
}

// ownedClaims returns the claims that were made for a pod alone: from templates, and for ephemeral volumes.
func (p *podLives) ownedClaims(pod *corev1.Pod) (claims []runtime.Object) {
	add := func(kind, name string) {
		if claim := p.c.Lookup(kind, pod.Namespace, name); claim != nil && metav1.IsControlledBy(metaOf(claim), pod) {
			claims = append(claims, claim)
		}
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.ResourceClaimName != nil {
			add("ResourceClaim", *status.ResourceClaimName)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			add("PersistentVolumeClaim", pod.Name+"-"+volume.Name)
		}
	}
	return claims
}

// collect deletes the claims of a pod that is gone, and the volumes that were provisioned for them.
func (p *podLives) collect(claims []runtime.Object) {
	for _, claim := range claims {
		claim = current(p.c, claim)
		if claim == nil {
			continue
		}
		p.c.Delete(claim)
		if o, ok := claim.(*corev1.PersistentVolumeClaim); ok && selectedNode(o) != "" {
			if volume := p.c.Lookup("PersistentVolume", "", o.Spec.VolumeName); volume != nil {
				p.c.Delete(volume)
			}
		}
	}
}
