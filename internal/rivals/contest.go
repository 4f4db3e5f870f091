package rivals

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// demand is what a pod asks of a node.
type demand struct {
	pod      *corev1.Pod
	amounts  []amount // none is 0
	ports    []int32  // on the host
	affinity nodeaffinity.RequiredNodeAffinity
}

type amount struct {
	resource corev1.ResourceName
	value    int64
}

func demandOf(pod *corev1.Pod) demand {
	d := demand{pod: pod, amounts: amountsOf(pod), affinity: nodeaffinity.GetRequiredNodeAffinity(pod)}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				d.ports = append(d.ports, port.HostPort)
			}
		}
	}
	return d
}

func amountsOf(pod *corev1.Pod) []amount {
	amounts := []amount{{corev1.ResourcePods, 1}}
	for resource, quantity := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		value := quantity.Value()
		if resource == corev1.ResourceCPU {
			value = quantity.MilliValue()
		}
		if value > 0 {
			amounts = append(amounts, amount{resource, value})
		}
	}
	return amounts
}

func (d *demand) asksFor(resource corev1.ResourceName) bool {
	return slices.ContainsFunc(d.amounts, func(a amount) bool { return a.resource == resource })
}

// contest adds up the rivals that may go to a claim's node.
type contest struct {
	Claim
	own    demand
	unseen map[corev1.ResourceName]int64 // what Unbound request
	wanted map[corev1.ResourceName]int64 // what the rivals so far request
}

func newContest(claim Claim) *contest {
	c := &contest{
		Claim: claim, own: demandOf(claim.Pod),
		unseen: map[corev1.ResourceName]int64{}, wanted: map[corev1.ResourceName]int64{},
	}
	for _, pod := range claim.Unbound {
		for _, a := range amountsOf(pod) {
			c.unseen[a.resource] += a.value
		}
	}
	return c
}

// enter adds a rival, and reports whether the node may now be too small for the rivals and our pod together.
func (c *contest) enter(rival *demand) (clash bool) {
	if !c.fits(rival) || !c.admits(rival) {
		return false
	}
	clash = c.Devices && len(rival.pod.Spec.ResourceClaims) > 0 ||
		slices.ContainsFunc(rival.ports, func(port int32) bool { return slices.Contains(c.own.ports, port) })
	for _, a := range rival.amounts {
		c.wanted[a.resource] += a.value
		tooMuch := c.own.asksFor(a.resource) && c.wanted[a.resource] > c.Free(a.resource)
		clash = clash || tooMuch || c.mayComeFromDevices(a.resource)
	}
	return clash
}

// fits reports whether the node has room for a rival, as its scheduler sees the node.
func (c *contest) fits(rival *demand) bool {
	return !slices.ContainsFunc(rival.amounts, func(a amount) bool {
		return a.value > c.Free(a.resource)+c.unseen[a.resource] && !c.mayComeFromDevices(a.resource)
	})
}

// mayComeFromDevices reports whether a resource could be served by the devices that our pod gets.
func (c *contest) mayComeFromDevices(resource corev1.ResourceName) bool {
	return c.Devices && !c.lists(resource)
}

// admits reports whether a rival selects the node and tolerates it.
func (c *contest) admits(rival *demand) bool {
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule &&
			!schedulinghelpers.TolerationsTolerateTaint(klog.Background(), rival.pod.Spec.Tolerations, &taint, true)
	}
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	if slices.ContainsFunc(c.Node.Spec.Taints, repels) || c.Node.Spec.Unschedulable && repels(cordon) {
		return false
	}
	selects, _ := rival.affinity.Match(c.Node) // a term that cannot be parsed selects nothing
	return selects
}
