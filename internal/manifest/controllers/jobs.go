package controllers

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// expandCronJob starts one run, whatever the schedule says.
func (c *controllers) expandCronJob(e *inventory.Entry, cron *batchv1.CronJob) error {
	if cron.Spec.Suspend != nil && *cron.Spec.Suspend {
		return nil
	}
	template := cron.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{ObjectMeta: ownedBy(cron, template.ObjectMeta), Spec: template.Spec}
	job.Name = cron.Name + "-00000000" // the controller's names end in the run's minute, of eight digits
	return c.expandJob(e, c.inventory.Create(e, job), job)
}

func (c *controllers) expandJob(cause, owner *inventory.Entry, job *batchv1.Job) error {
	return c.addJobPods(cause, owner, job, nil)
}

// addJobPods creates the pods that a Job wants besides those that are running.
func (c *controllers) addJobPods(cause, owner *inventory.Entry, job *batchv1.Job, running []*corev1.Pod) error {
	count := max(ActivePods(job)-len(running), 0)
	if mode := job.Spec.CompletionMode; mode == nil || *mode != batchv1.IndexedCompletion {
		return c.expandReplicas(cause, owner, &job.Spec.Template, count)
	}
	if err := c.reserve(cause, count, count*job.Spec.Template.Size()); err != nil {
		return err
	}
	taken := map[string]bool{}
	for _, pod := range running {
		taken[pod.Annotations[batchv1.JobCompletionIndexAnnotation]] = true
	}
	open := slices.DeleteFunc(openIndexes(job.Status.CompletedIndexes, count+len(running)),
		func(number int) bool { return taken[strconv.Itoa(number)] })
	for _, number := range open[:count] {
		index := strconv.Itoa(number)
		pod := newPod(job, &job.Spec.Template)
		pod.GenerateName += index + "-"
		pod.Spec.Hostname = job.Name + "-" + index
		metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, index)
		if job.Spec.BackoffLimitPerIndex != nil {
			pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = "0"
		}
		for container := range apiserver.Containers(&pod.Spec) {
			addIndexVariable(container)
		}
		c.inventory.Create(owner, pod)
	}
	return nil
}

func addIndexVariable(container *corev1.Container) {
	const name = "JOB_COMPLETION_INDEX"
	if slices.ContainsFunc(container.Env, func(variable corev1.EnvVar) bool { return variable.Name == name }) {
		return
	}
	label := &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + batchv1.JobCompletionIndexAnnotation + "']"}
	container.Env = append(container.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: label}})
}

// ActivePods returns how many pods the Job wants to be running now.
func ActivePods(job *batchv1.Job) int {
	managedElsewhere := job.Spec.ManagedBy != nil && *job.Spec.ManagedBy != batchv1.JobControllerName
	if managedElsewhere || suspended(job) || hasEnded(job) {
		return 0
	}
	parallelism, succeeded := int(*job.Spec.Parallelism), int(job.Status.Succeeded)
	switch {
	case job.Spec.Completions != nil:
		return max(0, min(parallelism, int(*job.Spec.Completions)-succeeded))
	case succeeded > 0:
		return 0 // a work queue is empty once any worker succeeds
	default:
		return parallelism
	}
}

func suspended(job *batchv1.Job) bool { return job.Spec.Suspend != nil && *job.Spec.Suspend }

func hasEnded(job *batchv1.Job) bool {
	for _, condition := range job.Status.Conditions {
		switch condition.Type {
		case batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget:
			if condition.Status == corev1.ConditionTrue {
				return true
			}
		}
	}
	return job.Status.CompletionTime != nil
}

// openIndexes returns the first count indexes that are not in completed, an
// ascending list such as "0-3,7".
func openIndexes(completed string, count int) []int {
	var open []int
	next := 0
	for interval := range strings.SplitSeq(completed, ",") {
		from, to, _ := strings.Cut(interval, "-")
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(cmp.Or(to, from))
		if firstErr != nil || lastErr != nil {
			continue
		}
		for ; next < first && len(open) < count; next++ {
			open = append(open, next)
		}
		next = max(next, last+1)
	}
	for ; len(open) < count; next++ {
		open = append(open, next)
	}
	return open
}
