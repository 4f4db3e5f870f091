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
	"k8s.io/apimachinery/pkg/labels"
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
	if spec.Replicas == nil { // kubectl apply leaves them as they are
		d.replicas = int32(len(pods))
	}
	// Without its ReplicaSet, the input may just lack some of the pods.
	scaled := !e.Exported && len(pods) != int(d.replicas) && c.replicaSetOf(pods[0]) != nil
	r := &Rollout{Workload: e.Key()}
	if r.Kept, r.Old = c.byRevision(e, d.template, pods); (len(r.Old) > 0 || scaled) && c.plansRollouts {
		return c.updateDeployment(e, r, d)
	}
	c.checkComplete(e, len(pods), int(d.replicas))
	return nil
}

// checkReferrers leaves out the change to a Deployment of no pods, if it seems to hold the template of an Argo Rollout
// that the input lacks. Only the Rollout tells how its pods are replaced.
func (c *controllers) checkReferrers(e *inventory.Entry, d *appsv1.Deployment) {
	before, known := previous(e)
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if !c.plansRollouts || !known || err != nil || sameTemplate(before.Template, &d.Spec.Template) {
		return
	}
	var names []string
	for owner, pods := range c.owned {
		lacking := owner.Kind == "Rollout" && owner.Namespace == d.Namespace && c.inventory.ByKey[owner] == nil
		if lacking && selector.Matches(labels.Set(pods[0].Labels)) {
			names = append(names, owner.Name)
		}
	}
	if len(names) > 0 {
		c.leaveOut(e, fmt.Sprintf("not rolled out, because the files lack Rollout %s, whose pods it selects", slices.Min(names)))
	}
}

func (c *controllers) expandJobSet(e *inventory.Entry, set *custom.JobSet) error {
	managed := cmp.Or(set.Spec.ManagedBy, jobSetPrefix+"jobset-controller") == jobSetPrefix+"jobset-controller"
	if managed && set.Spec.Suspend && !e.Exported {
		c.shrink(e, c.owned[e.Key()], 0)
	}
	if !managed || set.Spec.Suspend || set.Status.TerminalState != "" {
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
	if pods := c.owned[e.Key()]; len(pods) > 0 || c.delegated[e.Key()] {
		differs := func(pod *corev1.Pod) bool { return !c.belongsToJobSet(pod, set, counts, total) }
		if !e.Exported && slices.ContainsFunc(pods, differs) {
			c.warnings.Refuse(e, "spec.replicatedJobs of a JobSet that has pods cannot be changed")
		}
		return nil
	}
	global, firstPods := 0, map[string]*corev1.Pod{}
	for i, part := range set.Spec.ReplicatedJobs {
		var after *corev1.Pod
		if set.Spec.StartupPolicy.Order == "InOrder" && i > 0 {
			after = firstPods[set.Spec.ReplicatedJobs[i-1].Name]
		}
		for _, earlier := range part.DependsOn {
			after = firstPods[earlier.Name]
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
			pods, err := c.startSetJob(e, job)
			if err != nil {
				return err
			}
			for _, made := range pods {
				made.After, firstPods[part.Name] = after, cmp.Or(firstPods[part.Name], made.Object.(*corev1.Pod))
			}
		}
	}
	return nil
}

// startSetJob creates a JobSet's Job, or resumes the suspended one of the input, and returns its pods.
func (c *controllers) startSetJob(e *inventory.Entry, job *batchv1.Job) (pods []*inventory.Entry, err error) {
	parent, earlier := e, 0
	if stored := inventory.Lookup[*batchv1.Job](c.inventory, job.Namespace, job.Name); stored != nil {
		job.UID, earlier = stored.UID, len(e.Created())
		apiserver.SetDefaults(job)
	} else if parent, err = c.createWorkload(e, job); err != nil {
		return nil, err
	}
	err = c.expandJob(e, parent, job)
	return parent.Created()[earlier:], err
}

// belongsToJobSet reports whether a set would make a pod like this one. counts has the number of each part's Jobs.
func (c *controllers) belongsToJobSet(pod *corev1.Pod, set *custom.JobSet, counts []int, total int) bool {
	name, labelled := pod.Labels[jobSetPrefix+"replicatedjob-name"]
	i := slices.IndexFunc(set.Spec.ReplicatedJobs, func(part custom.ReplicatedJob) bool { return part.Name == name })
	if i < 0 {
		return !labelled
	}
	says := func(label string, count int) bool {
		return cmp.Or(pod.Labels[jobSetPrefix+label], strconv.Itoa(count)) == strconv.Itoa(count)
	}
	spec := &set.Spec.ReplicatedJobs[i].Template.Spec
	job := inventory.Lookup[*batchv1.Job](c.inventory, pod.Namespace, controllerOf(pod).Name)
	return madeFrom(pod, &spec.Template) && says("replicatedjob-replicas", counts[i]) && says("global-replicas", total) &&
		(job == nil || *job.Spec.Parallelism == *cmp.Or(spec.Parallelism, new(int32(1))))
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
