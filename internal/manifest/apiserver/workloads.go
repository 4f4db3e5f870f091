package apiserver

import (
	"cmp"
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

const revisionHistoryLimit = 10

// defaultWorkload leaves the pod template as it is. No policy sees that, and each pod gets the defaults itself.
func defaultWorkload(obj inventory.Object) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		defaultDeployment(&o.Spec)
	case *appsv1.ReplicaSet:
		OrDefault(&o.Spec.Replicas, 1)
	case *appsv1.StatefulSet:
		defaultStatefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		defaultDaemonSet(&o.Spec)
	case *corev1.ReplicationController:
		OrDefault(&o.Spec.Replicas, 1)
		OrDefault(&o.Spec.Template, corev1.PodTemplateSpec{})
		if len(o.Spec.Selector) == 0 {
			o.Spec.Selector = o.Spec.Template.DeepCopy().Labels
		}
		if len(o.Labels) == 0 {
			o.Labels = o.Spec.Template.DeepCopy().Labels
		}
	case *batchv1.Job:
		defaultJob(&o.Spec)
		selectJobsPods(o)
	case *batchv1.CronJob:
		o.Spec.ConcurrencyPolicy = cmp.Or(o.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
		OrDefault(&o.Spec.Suspend, false)
		OrDefault(&o.Spec.SuccessfulJobsHistoryLimit, 3)
		OrDefault(&o.Spec.FailedJobsHistoryLimit, 1)
	}
}

func defaultDeployment(spec *appsv1.DeploymentSpec) {
	OrDefault(&spec.Replicas, 1)
	OrDefault(&spec.RevisionHistoryLimit, revisionHistoryLimit)
	OrDefault(&spec.ProgressDeadlineSeconds, 600)
	strategy := &spec.Strategy
	strategy.Type = cmp.Or(strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		OrDefault(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		OrDefault(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
		OrDefault(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
	}
}

func defaultStatefulSet(spec *appsv1.StatefulSetSpec) {
	OrDefault(&spec.Replicas, 1)
	OrDefault(&spec.RevisionHistoryLimit, revisionHistoryLimit)
	spec.PodManagementPolicy = cmp.Or(spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		OrDefault(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.RollingUpdate != nil {
		OrDefault(&strategy.RollingUpdate.Partition, 0)
	}
	OrDefault(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	retention := spec.PersistentVolumeClaimRetentionPolicy
	retention.WhenDeleted = cmp.Or(retention.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	retention.WhenScaled = cmp.Or(retention.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
}

func defaultDaemonSet(spec *appsv1.DaemonSetSpec) {
	OrDefault(&spec.RevisionHistoryLimit, revisionHistoryLimit)
	strategy := &spec.UpdateStrategy
	strategy.Type = cmp.Or(strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		OrDefault(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		OrDefault(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
		OrDefault(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}
}

func defaultJob(spec *batchv1.JobSpec) {
	if spec.Parallelism == nil {
		OrDefault(&spec.Completions, 1)
		spec.Parallelism = new(int32(1))
	}
	if spec.BackoffLimitPerIndex != nil {
		OrDefault(&spec.BackoffLimit, math.MaxInt32)
	}
	OrDefault(&spec.BackoffLimit, 6)
	OrDefault(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	OrDefault(&spec.Suspend, false)
	OrDefault(&spec.ManualSelector, false)
	if policy := spec.PodFailurePolicy; policy != nil {
		OrDefault(&spec.PodReplacementPolicy, batchv1.Failed)
		for _, rule := range policy.Rules {
			for i := range rule.OnPodConditions {
				rule.OnPodConditions[i].Status = cmp.Or(rule.OnPodConditions[i].Status, corev1.ConditionTrue)
			}
		}
	}
	OrDefault(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
}

// selectJobsPods generates a Job's selector and labels.
func selectJobsPods(job *batchv1.Job) {
	spec := &job.Spec
	if spec.Selector == nil {
		uid := string(job.UID)
		spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.ControllerUidLabel: uid}}
		for label, text := range map[string]string{
			batchv1.ControllerUidLabel: uid, "controller-uid": uid,
			batchv1.JobNameLabel: job.Name, "job-name": job.Name,
		} {
			metav1.SetMetaDataLabel(&spec.Template.ObjectMeta, label, text)
		}
	}
	if len(job.Labels) == 0 {
		job.Labels = spec.Template.DeepCopy().Labels
	}
}
