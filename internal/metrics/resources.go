package metrics

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

var (
	resourceLabels = []string{"namespace", "pod", "node", "scheduler", "priority", "resource", "unit"}
	podRequests    = describe("kube_pod_resource_request", "What a pod requests of a resource.", resourceLabels...)
	podLimits      = describe("kube_pod_resource_limit", "A pod's limit of a resource.", resourceLabels...)
)

// Resources serves the requests and limits of the pods that hold room or wait for it.
func Resources(pods func() []*corev1.Pod, disabled []string) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(uncheckedCollector(func(out chan<- prometheus.Metric) {
		for _, pod := range pods() {
			if evaluator.Finished(pod) || pod.Spec.NodeName == "" && pod.DeletionTimestamp != nil {
				continue
			}
			collectAmounts(out, podRequests, pod, resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}))
			collectAmounts(out, podLimits, pod, resourcehelpers.PodLimits(pod, resourcehelpers.PodResourcesOptions{}))
		}
	}))
	return handler(registry, disabled)
}

func collectAmounts(out chan<- prometheus.Metric, desc *prometheus.Desc, pod *corev1.Pod, amounts corev1.ResourceList) {
	priority := ""
	if pod.Spec.Priority != nil {
		priority = strconv.Itoa(int(*pod.Spec.Priority))
	}
	for name, amount := range amounts {
		if !amount.IsZero() {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, amount.AsApproximateFloat64(),
				pod.Namespace, pod.Name, pod.Spec.NodeName, pod.Spec.SchedulerName, priority, string(name), unitOf(name))
		}
	}
}

func unitOf(name corev1.ResourceName) string {
	switch {
	case name == corev1.ResourceCPU:
		return "cores"
	case name == corev1.ResourceMemory, name == corev1.ResourceStorage, name == corev1.ResourceEphemeralStorage,
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return "bytes"
	case strings.HasPrefix(string(name), corev1.ResourceAttachableVolumesPrefix):
		return "integer"
	}
	return ""
}
