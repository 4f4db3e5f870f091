package controllers

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/custom"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// groupSet is a LeaderWorkerSet. It has a StatefulSet of leaders, and each leader controls a StatefulSet of its workers.
type groupSet struct {
	*controllers
	entry          *inventory.Entry
	set            *custom.LeaderWorkerSet
	size           int
	leader, worker *corev1.PodTemplateSpec
}

func (c *controllers) expandLeaderWorkerSet(e *inventory.Entry, set *custom.LeaderWorkerSet) error {
	spec := &set.Spec.Group
	groups, groupsErr := countOf(e, "spec.replicas", set.Spec.Replicas)
	size, sizeErr := countOf(e, "spec.leaderWorkerTemplate.size", spec.Size)
	if err := cmp.Or(groupsErr, sizeErr); err != nil {
		return err
	}
	g := groupSet{c, e, set, size, cmp.Or(spec.LeaderTemplate, &spec.WorkerTemplate), &spec.WorkerTemplate}
	if pods := active(c.owned[e.Key()]); len(pods) > 0 {
		return g.update(pods, groups)
	}
	if c.delegated[e.Key()] {
		return nil
	}
	leaders, leadersEntry, err := g.leaders(groups)
	if err != nil {
		return err
	}
	pods := make([]*corev1.Pod, groups)
	for i := range pods {
		pods[i] = c.statefulPod(leadersEntry, leaders, i)
		c.inventory.Create(leadersEntry, pods[i])
	}
	for _, leader := range pods {
		if err := g.complete(leader, c.inventory.Create); err != nil {
			return err
		}
	}
	return nil
}

// members returns one of the StatefulSets, and the entry for its pods. It is created unless the input has it.
func (g groupSet) members(owner inventory.Object, name string, template *corev1.PodTemplateSpec, first, count int,
	selects map[string]string,
) (*appsv1.StatefulSet, *inventory.Entry, error) {
	members := &appsv1.StatefulSet{
		ObjectMeta: ownedBy(owner, metav1.ObjectMeta{Labels: selects}),
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(count)), Ordinals: &appsv1.StatefulSetOrdinals{Start: int32(first)}, ServiceName: g.set.Name,
			Selector: &metav1.LabelSelector{MatchLabels: selects}, Template: *template.DeepCopy(),
			PodManagementPolicy: appsv1.ParallelPodManagement, VolumeClaimTemplates: g.set.Spec.Group.VolumeClaimTemplates,
		},
	}
	members.Name = name
	members.Spec.Template.Labels = withEntries(template.Labels, selects)
	if err := g.reserve(g.entry, count, count*members.Spec.Size()); err != nil {
		return nil, nil, err
	}
	if stored := inventory.Lookup[*appsv1.StatefulSet](g.inventory, g.set.Namespace, name); stored != nil {
		members.UID = stored.UID
		return members, g.entry, nil
	}
	created, err := g.createWorkload(g.entry, members)
	return members, created, err
}

func (g groupSet) leaders(count int) (*appsv1.StatefulSet, *inventory.Entry, error) {
	selects := map[string]string{lwsPrefix + "name": g.set.Name, lwsPrefix + "worker-index": "0"}
	return g.members(g.set, g.set.Name, g.leader, 0, count, selects)
}

// complete makes a new pod the leader of a group, and passes each of its workers to add.
func (g groupSet) complete(leader *corev1.Pod, add func(*inventory.Entry, inventory.Object) *inventory.Entry) error {
	group := map[string]string{
		lwsPrefix + "name": g.set.Name, lwsPrefix + "group-index": leader.Labels[appsv1.PodIndexLabel],
		lwsPrefix + "group-key": uniqueKey(g.set.Namespace, leader.Name),
	}
	joinGroup(leader, g.set, leader.Name, g.size, 0, group)
	if g.size <= 1 {
		return nil
	}
	workers, parent, err := g.members(leader, leader.Name, g.worker, 1, g.size-1, group)
	if err != nil {
		return err
	}
	_, exclusive := g.set.Annotations[lwsPrefix+"exclusive-topology"]
	for i := range g.size - 1 {
		worker := g.statefulPod(parent, workers, i)
		joinGroup(worker, g.set, leader.Name, g.size, i+1, group)
		if created := add(parent, worker); exclusive || g.set.Spec.StartupPolicy == "LeaderReady" {
			created.After = leader
		}
	}
	return nil
}

// joinGroup does to a member of a LeaderWorkerSet what the webhook would. The leader has the index 0.
func joinGroup(pod *corev1.Pod, set *custom.LeaderWorkerSet, leader string, size, index int, group map[string]string) {
	pod.Labels = withEntries(pod.Labels, group)
	pod.Labels[lwsPrefix+"worker-index"] = strconv.Itoa(index)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, lwsPrefix+"size", strconv.Itoa(size))
	if index > 0 {
		pod.Annotations[lwsPrefix+"leader-name"] = leader
	}
	claimIfAsked := func(annotation, label string) {
		if topology, asked := set.Annotations[annotation]; asked {
			pod.Annotations[annotation] = topology
			claimDomain(&pod.Spec, topology, label, pod.Labels[label], nil)
		}
	}
	claimIfAsked(lwsPrefix+"exclusive-topology", lwsPrefix+"group-key")
	policy := set.Spec.Group.SubGroupPolicy
	if policy.Size <= 0 || index == 0 && policy.Type == "LeaderExcluded" {
		return
	}
	if (size-1)%int(policy.Size) == 0 { // the leader comes on top of the first subgroup
		index = max(index-1, 0)
	}
	subgroup := strconv.Itoa(index / int(policy.Size))
	pod.Labels[lwsPrefix+"subgroup-index"], pod.Labels[lwsPrefix+"subgroup-key"] = subgroup, uniqueKey(leader, subgroup)
	claimIfAsked(lwsPrefix+"subgroup-exclusive-topology", lwsPrefix+"subgroup-key")
}

// update plans the rollout of a set that has pods, if its templates, its size or its replicas have changed.
func (g groupSet) update(pods []*corev1.Pod, groups int) error {
	if g.entry.Exported {
		return nil
	}
	running := map[int][]*corev1.Pod{}
	for _, pod := range pods {
		index, _ := strconv.Atoi(pod.Labels[lwsPrefix+"group-index"]) // the default is 0
		running[index] = append(running[index], pod)
	}
	if g.set.Spec.Replicas == nil { // kubectl apply leaves them as they are
		groups = len(running)
	}
	// Without its StatefulSet, the input may just lack some of the pods.
	stored := inventory.Lookup[*appsv1.StatefulSet](g.inventory, g.set.Namespace, g.set.Name)
	resized := stored != nil && len(running) != groups
	changed := slices.ContainsFunc(pods, g.outdated)
	if !g.plansRollouts || !changed && !resized {
		g.checkComplete(g.entry, len(pods), groups*g.size)
		return nil
	}

	r := &Rollout{Workload: g.entry.Key(), Strategy: ByGroup, Replicas: groups}
	rolling := g.set.Spec.RolloutStrategy.Rolling
	unavailable := cmp.Or(rolling.MaxUnavailable, new(intstr.FromInt32(1)))
	if err := r.setLimits(g.entry, rolling.MaxSurge, unavailable, false); err != nil {
		return err
	}
	if r.MaxSurge = min(r.MaxSurge, groups); !changed {
		r.MaxSurge = 0
	}
	leaders, parent, err := g.leaders(groups + r.MaxSurge)
	if err != nil {
		return err
	}
	for i := groups + r.MaxSurge - 1; i >= 0; i-- {
		group := Group{Old: running[i], Surplus: i >= groups}
		delete(running, i)
		if len(group.Old) > 0 && !group.Surplus && (i < rolling.Partition || !slices.ContainsFunc(group.Old, g.outdated)) {
			r.Kept = append(r.Kept, group.Old...)
			continue
		}
		hold := func(parent *inventory.Entry, pod inventory.Object) *inventory.Entry {
			// A terminating pod is not among the active ones, and yet has the name until it is gone.
			next := NewPod{Replaces: g.podNamed(pod.GetNamespace(), pod.GetName())}
			next.entry = g.inventory.Hold(parent, pod.(*corev1.Pod))
			group.New = append(group.New, next)
			return next.entry
		}
		leader := g.statefulPod(parent, leaders, i)
		hold(parent, leader)
		if err := g.complete(leader, hold); err != nil {
			return err
		}
		if r.Groups = append(r.Groups, group); !group.Surplus {
			r.New = append(r.New, group.New...)
		}
	}
	for _, i := range slices.Sorted(maps.Keys(running)) {
		r.Old = append(r.Old, running[i]...)
	}
	g.rollouts = append(g.rollouts, r)
	return nil
}

// outdated reports whether a pod was made from another template, or for a group of another size.
func (g groupSet) outdated(pod *corev1.Pod) bool {
	template := g.worker
	if cmp.Or(pod.Labels[lwsPrefix+"worker-index"], "0") == "0" {
		template = g.leader
	}
	if size, known := pod.Annotations[lwsPrefix+"size"]; known && size != strconv.Itoa(g.size) || !madeFrom(pod, template) {
		return true
	}
	ref := controllerOf(pod)
	if ref == nil {
		return false
	}
	// The controller adds labels and annotations to a template, and for workers a node selector for their leader's domain.
	written := func(of *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
		spec := of.Spec
		spec.NodeSelector = maps.Clone(spec.NodeSelector)
		delete(spec.NodeSelector, g.set.Annotations[lwsPrefix+"exclusive-topology"])
		return &corev1.PodTemplateSpec{Spec: spec}
	}
	stored := inventory.Lookup[*appsv1.StatefulSet](g.inventory, pod.Namespace, ref.Name)
	if stored == nil {
		return false
	}
	has, old := equality.Semantic.DeepDerivative, &stored.Spec.Template
	return !sameTemplate(written(old), written(template)) ||
		!has(template.Labels, old.Labels) || !has(template.Annotations, old.Annotations)
}
