package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// jobFailures counts the evictions that Jobs take for failures of their pods.
type jobFailures map[*batchv1.Job]int32

// evict says why the Job does not replace an evicted pod, or is empty. If the Job ends at once, so do its other pods.
func (f jobFailures) evict(job *batchv1.Job, pod *corev1.Pod) (why string, ends bool) {
	fails := func(cause string, args ...any) string {
		return fmt.Sprintf("Job %s fails: %s", job.Name, fmt.Sprintf(cause, args...))
	}
	switch action := evictionAction(job.Spec.PodFailurePolicy); action {
	case batchv1.PodFailurePolicyActionIgnore:
		return "", false
	case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
		return fails("its podFailurePolicy answers an eviction with %s", action),
			action == batchv1.PodFailurePolicyActionFailJob
	}
	f[job]++
	if limit := job.Spec.BackoffLimitPerIndex; limit != nil {
		earlier, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) // the controller also reads 0 then
		if earlier >= int(*limit) {
			return fails("an eviction counts against its backoffLimitPerIndex of %d", *limit), false
		}
	}
	if limit := job.Spec.BackoffLimit; limit != nil && job.Status.Failed+f[job] > *limit {
		return fails("evictions count against its backoffLimit of %d", *limit), true
	}
	return "", false
}

// evictionAction returns what a policy, which may be nil, does about an evicted pod. Its containers
// end by SIGTERM or by SIGKILL. Nobody can know which, so a rule spares the Job only if it covers both.
func evictionAction(policy *batchv1.PodFailurePolicy) batchv1.PodFailurePolicyAction {
	const terminated, killed = 128 + 15, 128 + 9
	gravity := []batchv1.PodFailurePolicyAction{
		batchv1.PodFailurePolicyActionIgnore, batchv1.PodFailurePolicyActionCount,
		batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob,
	}
	actionFor := func(exitCode int32) int {
		for _, rule := range cmp.Or(policy, &batchv1.PodFailurePolicy{}).Rules {
			codes := rule.OnExitCodes
			byCode := codes != nil && slices.Contains(codes.Values,
				exitCode) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
			byCondition := slices.ContainsFunc(rule.OnPodConditions,
				func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
					return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
				})
			if (byCode || byCondition) && slices.Contains(gravity, rule.Action) {
				return slices.Index(gravity, rule.Action)
			}
		}
		return slices.Index(gravity, batchv1.PodFailurePolicyActionCount)
	}
	return gravity[max(actionFor(terminated), actionFor(killed))]
}
