package controllers

import (
	"cmp"
	"crypto/sha1"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/custom"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// The labels and annotations of the custom controllers.
const (
	argoHashLabel = "rollouts-pod-template-hash"
	jobSetPrefix  = "jobset.sigs.k8s.io/"
	lwsPrefix     = "leaderworkerset.sigs.k8s.io/"
)

// expandCustom does what the controller of a custom workload, and its webhooks, would.
func (c *controllers) expandCustom(e *inventory.Entry) error {
	switch o := e.Object.(type) {
	case *custom.Rollout:
		return c.expandArgoRollout(e, o)
	case *custom.JobSet:
		return c.expandJobSet(e, o)
	case *custom.LeaderWorkerSet:
		return c.expandLeaderWorkerSet(e, o)
	}
	return nil
}

// countOf returns a number of the spec, whose default is 1.
func countOf(e *inventory.Entry, field string, written *int32) (int, error) {
	count := int(*cmp.Or(written, new(int32(1))))
	if count < 0 || count > MaxExpandedPods {
		return 0, e.Errorf("%s is %d; give 0 to %d", field, count, MaxExpandedPods)
	}
	return count, nil
}

// expandArgoRollout takes every step and analysis to pass.
func (c *controllers) expandArgoRollout(e *inventory.Entry, rollout *custom.Rollout) error {
	spec := &rollout.Spec
	replicas, err := countOf(e, "spec.replicas", spec.Replicas)
	if err != nil {
		return err
	}
	d := deployment{
		replicas: int32(replicas), selector: spec.Selector, template: &spec.Template, paused: spec.Paused,
		hashLabel: argoHashLabel,
		maxSurge:  new(intstr.FromString("100%")), // the old pods serve until all the new ones are ready
	}
	if canary := spec.Strategy.Canary; canary != nil && (canary.TrafficRouting == nil || canary.DynamicStableScale) {
		quarter := new(intstr.FromString("25%"))
		d.maxSurge, d.maxUnavailable = cmp.Or(canary.MaxSurge, quarter), cmp.Or(canary.MaxUnavailable, quarter)
	}
	pods := active(c.owned[e.Key()])
	if ref := spec.WorkloadRef; ref != nil {
		var source apiserver.Workload
		if referred := c.inventory.ByKey[inventory.Key{Kind: ref.Kind, Namespace: rollout.Namespace,
			Name: ref.Name}]; referred != nil {
			source, _ = apiserver.AsWorkload(referred.Object)
		}
		if source.Template == nil {
			if len(pods) == 0 {
				c.leaveOut(e, fmt.Sprintf("not expanded, because the input lacks %s %s, which has its template", ref.Kind,
					ref.Name))
			}
			return nil
		}
		d.template, d.selector = source.Template, cmp.Or(d.selector, source.Selector)
	}
	apiserver.ValidatePodSpec(e, &d.template.Spec, c.warnings)
	if len(pods) == 0 {
		if c.delegated[e.Key()] {
			return nil
		}
		return c.expandDeployment(e, d)
	}
	r := &Rollout{Workload: e.Key()}
	if r.Kept, r.Old = c.byRevision(e, d.template, pods); len(r.Old) > 0 && c.plansRollouts {
		return c.updateDeployment(e, r, d)
	}
	c.checkComplete(e, len(pods), replicas)
	return nil
}

func (c *controllers) expandJobSet(e *inventory.Entry, set *custom.JobSet) error {
	managed := cmp.Or(set.Spec.ManagedBy, jobSetPrefix+"jobset-controller") == jobSetPrefix+"jobset-controller"
	if !managed || set.Spec.Suspend || set.Status.TerminalState != "" {
		return nil
	}
	if pods := c.owned[e.Key()]; len(pods) > 0 || c.delegated[e.Key()] {
		for _, part := range set.Spec.ReplicatedJobs {
			c.checkUnchanged(e, pods, &part.Template.Spec.Template, func(pod *corev1.Pod) bool {
				return pod.Labels[jobSetPrefix+"replicatedjob-name"] == part.Name
			})
		}
		return nil
	}
	counts, total := make([]int, len(set.Spec.ReplicatedJobs)), 0
	for i, part := range set.Spec.ReplicatedJobs {
		var err error
		if counts[i], err = countOf(e, fmt.Sprintf("spec.replicatedJobs[%d].replicas", i), part.Replicas); err != nil {
			return err
		}
		total += counts[i]
	}
	global := 0
	for i, part := range set.Spec.ReplicatedJobs {
		for _, earlier := range part.DependsOn {
			if earlier.Status == "Complete" {
				c.warnings.About(e, "%s starts once %s is complete, but is placed beside it", part.Name, earlier.Name)
			}
		}
		for index := range counts[i] {
			job := newSetJob(set, part, index, map[string]string{
				jobSetPrefix + "replicatedjob-replicas": strconv.Itoa(counts[i]),
				jobSetPrefix + "global-replicas":        strconv.Itoa(total),
				jobSetPrefix + "job-global-index":       strconv.Itoa(global),
			})
			global++
			created, err := c.createWorkload(e, job)
			if err == nil {
				err = c.expandJob(e, created, job)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// createWorkload adds a built-in workload that a custom one makes, and checks it.
func (c *controllers) createWorkload(e *inventory.Entry, workload interface {
	inventory.Object
	Size() int
},
) (*inventory.Entry, error) {
	if err := c.reserve(e, 0, workload.Size()); err != nil {
		return nil, err
	}
	created := c.inventory.Create(e, workload)
	return created, apiserver.Validate(created, c.warnings)
}

// newSetJob returns one Job of a JobSet. It and its pods have marks, and some more, as both labels and annotations.
func newSetJob(set *custom.JobSet, part custom.ReplicatedJob, index int, marks map[string]string) *batchv1.Job {
	template := part.Template.DeepCopy()
	job := &batchv1.Job{ObjectMeta: ownedBy(set, template.ObjectMeta), Spec: template.Spec}
	job.Name = fmt.Sprintf("%s-%s-%d", set.Name, part.Name, index)
	key := uniqueKey(set.Namespace, job.Name)
	maps.Copy(marks, map[string]string{
		jobSetPrefix + "jobset-name": set.Name, jobSetPrefix + "jobset-uid": string(set.UID),
		jobSetPrefix + "restart-attempt":    "0",
		jobSetPrefix + "replicatedjob-name": part.Name, jobSetPrefix + "job-index": strconv.Itoa(index),
		jobSetPrefix + "job-key": key,
	})
	pod := &job.Spec.Template
	for _, meta := range []*metav1.ObjectMeta{&job.ObjectMeta, &pod.ObjectMeta} {
		meta.Labels, meta.Annotations = withEntries(meta.Labels, marks), withEntries(meta.Annotations, marks)
	}
	apiserver.OrDefault(&job.Spec.CompletionMode, batchv1.IndexedCompletion)
	pod.Spec.RestartPolicy = cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyOnFailure)
	if named := set.Spec.Network.EnableDNSHostnames; named == nil || *named {
		pod.Spec.Subdomain = cmp.Or(set.Spec.Network.Subdomain, set.Name)
	}

	const exclusive, bySelector = "alpha." + jobSetPrefix + "exclusive-topology", "alpha." + jobSetPrefix + "node-selector"
	annotations := withEntries(set.Annotations, template.Annotations)
	topology, isExclusive := annotations[exclusive]
	if !isExclusive {
		return job
	}
	job.Annotations[exclusive], pod.Annotations[exclusive] = topology, topology
	if _, labelled := annotations[bySelector]; !labelled {
		claimDomain(&pod.Spec, topology, jobSetPrefix+"job-key", key, &metav1.LabelSelector{})
		return job
	}
	own := map[string]string{"alpha." + jobSetPrefix + "namespaced-job": set.Namespace + "_" + job.Name}
	pod.Spec.NodeSelector = withEntries(pod.Spec.NodeSelector, own)
	apiserver.AddToleration(&pod.Spec, corev1.Toleration{
		Key: "alpha." + jobSetPrefix + "no-schedule", Operator: corev1.TolerationOpExists,
		Effect: corev1.TaintEffectNoSchedule,
	})
	return job
}

// uniqueKey is the label value by which JobSet and LeaderWorkerSet tell their groups apart.
func uniqueKey(scope, name string) string { return fmt.Sprintf("%x", sha1.Sum([]byte(scope+"/"+name))) }

// claimDomain keeps the pods that have one value of a label in a topology domain, and those with other
// values out of it.
// The controllers give these terms to the leader alone, and the others a node selector for its domain,
// to the same effect.
func claimDomain(spec *corev1.PodSpec, topology, label, value string, namespaces *metav1.LabelSelector) {
	add := func(terms *[]corev1.PodAffinityTerm, requirements ...metav1.LabelSelectorRequirement) {
		*terms = append(*terms, corev1.PodAffinityTerm{
			TopologyKey: topology, NamespaceSelector: namespaces,
			LabelSelector: &metav1.LabelSelector{MatchExpressions: requirements},
		})
	}
	apiserver.OrDefault(&spec.Affinity, corev1.Affinity{})
	apiserver.OrDefault(&spec.Affinity.PodAffinity, corev1.PodAffinity{})
	apiserver.OrDefault(&spec.Affinity.PodAntiAffinity, corev1.PodAntiAffinity{})
	add(&spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpIn, Values: []string{value}})
	add(&spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution,
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpExists},
		metav1.LabelSelectorRequirement{Key: label, Operator: metav1.LabelSelectorOpNotIn, Values: []string{value}})
}

// expandLeaderWorkerSet makes a StatefulSet of leaders. Each leader controls a StatefulSet of its workers.
func (c *controllers) expandLeaderWorkerSet(e *inventory.Entry, set *custom.LeaderWorkerSet) error {
	spec := &set.Spec.Group
	groups, groupsErr := countOf(e, "spec.replicas", set.Spec.Replicas)
	size, sizeErr := countOf(e, "spec.leaderWorkerTemplate.size", spec.Size)
	if err := cmp.Or(groupsErr, sizeErr); err != nil {
		return err
	}
	leaderTemplate := cmp.Or(spec.LeaderTemplate, &spec.WorkerTemplate)
	if pods := active(c.owned[e.Key()]); len(pods) > 0 || c.delegated[e.Key()] {
		leads := func(pod *corev1.Pod) bool { return cmp.Or(pod.Labels[lwsPrefix+"worker-index"], "0") == "0" }
		c.checkUnchanged(e, pods, leaderTemplate, leads)
		c.checkUnchanged(e, pods, &spec.WorkerTemplate, func(pod *corev1.Pod) bool { return !leads(pod) })
		if len(pods) > 0 {
			c.checkComplete(e, len(pods), groups*size)
		}
		return nil
	}
	create := func(owner inventory.Object, name string, template *corev1.PodTemplateSpec, first, count int,
		selects map[string]string,
	) ([]*inventory.Entry, error) {
		members := &appsv1.StatefulSet{ObjectMeta: ownedBy(owner, metav1.ObjectMeta{Labels: selects}),
			Spec: appsv1.StatefulSetSpec{
				Replicas: new(int32(count)), Ordinals: &appsv1.StatefulSetOrdinals{Start: int32(first)}, ServiceName: set.Name,
				Selector: &metav1.LabelSelector{MatchLabels: selects}, Template: *template.DeepCopy(),
				PodManagementPolicy: appsv1.ParallelPodManagement, VolumeClaimTemplates: spec.VolumeClaimTemplates,
			}}
		members.Name = name
		members.Spec.Template.Labels = withEntries(template.Labels, selects)
		created, err := c.createWorkload(e, members)
		if err == nil {
			err = c.expandStatefulSet(created, members)
		}
		return slices.DeleteFunc(created.Created(), func(made *inventory.Entry) bool { return made.Key().Kind != "Pod" }), err
	}
	leaders, err := create(set, set.Name, leaderTemplate, 0, groups,
		map[string]string{lwsPrefix + "name": set.Name, lwsPrefix + "worker-index": "0"})
	if err != nil {
		return err
	}
	for _, entry := range leaders {
		leader := entry.Object.(*corev1.Pod)
		group := map[string]string{
			lwsPrefix + "name": set.Name, lwsPrefix + "group-index": leader.Labels[appsv1.PodIndexLabel],
			lwsPrefix + "group-key": uniqueKey(set.Namespace, leader.Name),
		}
		joinGroup(leader, set, leader.Name, size, 0, group)
		if size <= 1 {
			continue
		}
		workers, err := create(leader, leader.Name, &spec.WorkerTemplate, 1, size-1, group)
		if err != nil {
			return err
		}
		for i, worker := range workers {
			joinGroup(worker.Object.(*corev1.Pod), set, leader.Name, size, i+1, group)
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

// checkUnchanged leaves out a change to a running workload whose rollout cannot be played.
func (c *controllers) checkUnchanged(
	e *inventory.Entry, pods []*corev1.Pod, template *corev1.PodTemplateSpec, uses func(*corev1.Pod) bool,
) {
	if !e.Exported && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return uses(pod) && !madeFrom(pod, template)
	}) {
		c.leaveOut(e, "its pods differ from its template, and the rollout of this kind cannot be played; give it another name to try it")
	}
}
