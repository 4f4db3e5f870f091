package cluster

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

const (
	cpu     = string(corev1.ResourceCPU)
	memory  = string(corev1.ResourceMemory)
	podSlot = string(corev1.ResourcePods)
)

// scoringDefaults keep pods that request nothing from all piling onto one node.
var scoringDefaults = corev1.ResourceList{
	corev1.ResourceCPU:    resource.MustParse("100m"),
	corev1.ResourceMemory: resource.MustParse("200Mi"),
}

// measure is one of the three ways to size a pod.
type measure int

const (
	requests measure = iota
	limits
	scoring
	measures
)

// need is a pod's claim on one resource.
type need struct {
	name string
	of   [measures]int64
}

// needs is sorted by name. It is far smaller than three maps, and every pod in the cluster has one.
type needs []need

func needsOf(pod *corev1.Pod) needs {
	pod = withResizes(pod)
	var all needs
	totals := totalsOf(pod)
	for m, list := range [measures]corev1.ResourceList{
		requests: totals.Requests,
		limits:   totals.Limits,
		scoring:  scoringRequests(pod, totals.Requests),
	} {
		for name, quantity := range list {
			all.entry(string(name)).of[m] = facts.AmountOf(name, quantity)
		}
	}
	all.entry(podSlot).of = [measures]int64{requests: 1, scoring: 1}
	return slices.Clip(all)
}

// hasOneContainer reports whether a pod's totals are those of its only container.
func hasOneContainer(spec *corev1.PodSpec) bool {
	return len(spec.Containers) == 1 && len(spec.InitContainers) == 0 && len(spec.Overhead) == 0 && spec.Resources == nil
}

// totalsOf returns the requests and limits of the whole pod. The lists may be the pod's own.
func totalsOf(pod *corev1.Pod) corev1.ResourceRequirements {
	spec := &pod.Spec
	if hasOneContainer(spec) {
		return spec.Containers[0].Resources
	}
	return corev1.ResourceRequirements{
		Requests: podresource.PodRequests(pod, podresource.PodResourcesOptions{}),
		Limits:   podresource.PodLimits(pod, podresource.PodResourcesOptions{}),
	}
}

// scoringRequests returns the pod's requests, with defaults for the containers that name no CPU or memory.
func scoringRequests(pod *corev1.Pod, requested corev1.ResourceList) corev1.ResourceList {
	if !takesScoringDefault(pod.Spec.Containers) && !takesScoringDefault(pod.Spec.InitContainers) {
		return requested
	}
	if hasOneContainer(&pod.Spec) {
		filled := maps.Clone(scoringDefaults)
		maps.Copy(filled, requested)
		return filled
	}
	if !podresource.IsPodLevelRequestsSet(pod) {
		return podresource.PodRequests(pod, podresource.PodResourcesOptions{NonMissingContainerRequests: scoringDefaults})
	}
	// Beside pod-level requests, containers that name nothing are normal: default only what nothing names.
	missing := maps.Clone(scoringDefaults)
	for name := range requested {
		delete(missing, name)
	}
	return podresource.PodRequests(pod, podresource.PodResourcesOptions{NonMissingContainerRequests: missing})
}

func takesScoringDefault(containers []corev1.Container) bool {
	for i := range containers {
		for name := range scoringDefaults {
			if _, named := containers[i].Resources.Requests[name]; !named {
				return true
			}
		}
	}
	return false
}

func (n *needs) entry(name string) *need {
	i, found := slices.BinarySearchFunc(*n, name, func(e need, name string) int { return strings.Compare(e.name, name) })
	if !found {
		*n = slices.Insert(*n, i, need{name: name})
	}
	return &(*n)[i]
}

func (n needs) request(name string) int64 {
	for _, e := range n {
		if e.name == name {
			return e.of[requests]
		}
	}
	return 0
}

// amounts leaves out zeros, other than for cpu and memory.
func (n needs) amounts(m measure) facts.Amounts {
	amounts := facts.Amounts{cpu: 0, memory: 0}
	for _, e := range n {
		if e.of[m] > 0 {
			amounts[e.name] = e.of[m]
		}
	}
	return amounts
}

// sums holds the totals of a node's pods.
type sums [measures]facts.Amounts

// sumOf has every key of allocatable, and any other that some pod needs.
func sumOf(allocatable facts.Amounts, pods []*Pod) sums {
	var total sums
	for m := range total {
		total[m] = make(facts.Amounts, len(allocatable))
		for name := range allocatable {
			total[m][name] = 0
		}
	}
	for _, pod := range pods {
		total.add(pod.needs)
	}
	return total
}

func (s sums) clone() sums {
	for m := range s {
		s[m] = maps.Clone(s[m])
	}
	return s
}

func (s sums) add(n needs) {
	for _, e := range n {
		for m, amount := range e.of {
			if amount > 0 {
				s[m][e.name] = facts.Plus(s[m][e.name], amount)
			}
		}
	}
}

// subtract undoes add. It reports false, leaving s spoilt, if a sum had saturated.
func (s sums) subtract(n needs, allocatable facts.Amounts) bool {
	for _, e := range n {
		for m, amount := range e.of {
			if amount == 0 {
				continue
			}
			before := s[m][e.name]
			if before == math.MaxInt64 {
				return false
			}
			s[m][e.name] = before - amount
			_, offered := allocatable[e.name]
			if before == amount && !offered {
				delete(s[m], e.name)
			}
		}
	}
	return true
}

// with returns the needs with a pod's devices among the requests. Those include any that the spec names by their class.
func (n needs) with(devices facts.Amounts) needs {
	if len(devices) == 0 {
		return n
	}
	n = slices.Clone(n)
	for name, count := range devices {
		of := &n.entry(name).of
		of[requests] = max(of[requests], count)
	}
	return n
}
