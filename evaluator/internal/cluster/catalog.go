package cluster

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// declareFacts has one entry for each field of facts.Input. To add a fact, add the field and its entry.
//
// An entry gives the fact's name, its scope (by the constructor), how to fill it in, and its version:
// all that it is derived from, out of those in version.go. Caches and wake-ups rely on the version.
// A field without an entry, or with an entry of another scope, stops the program as it starts.
func declareFacts() []fact {
	return []fact{
		// Facts that follow from the pod alone.
		ownFact("pod", func(in *facts.Input, pod *Pod) { in.Pod = shown(pod.Object) }, comparedByEngine),
		ownFact("requests", // fillDeviceClaims adds the devices
			func(in *facts.Input, pod *Pod) { in.Requests = pod.specified.amounts(requests) },
			podResources, podDeviceClaims),
		ownFact("limits", func(in *facts.Input, pod *Pod) { in.Limits = pod.needs.amounts(limits) }, podResources),
		ownFact("scoring_requests",
			func(in *facts.Input, pod *Pod) { in.ScoringRequests = pod.needs.amounts(scoring) },
			podResources),
		ownFact("workload_bucket",
			func(in *facts.Input, pod *Pod) { in.WorkloadBucket = facts.WorkloadBucket(pod.Object) },
			comparedByEngine),
		ownFact("host_ports", func(in *facts.Input, pod *Pod) { in.HostPorts = pod.ports }, podResources),
		ownFact("disks", func(in *facts.Input, pod *Pod) { in.Disks = pod.volumes.Disks() }, podVolumes),

		// Facts about the pod in its cluster. Each may use those before it.
		podFact("pod_namespace", func(v *View) { v.Input.PodNamespace = v.state.Namespace(v.pod.Namespace) }, podNamespace),
		podFact("owners", func(v *View) { v.Input.Owners = v.state.Owners.chain(v.pod.controller) }, podController),
		podFact("images", (*View).fillImages, podImages),
		podFact("spread_selector",
			func(v *View) { v.Input.SpreadSelector = v.state.services.spreadSelector(v.Input.Pod, v.Input.Owners) },
			podNamespace, podLabels, podController),
		podFact("claims", (*View).fillClaims, podVolumes, claimUsers),
		podFact("device_claims", (*View).fillDeviceClaims, podDeviceClaims, podResources),
		podFact("device_resources", func(*View) {}, podDeviceClaims, podResources), // filled in with device_claims
		podFact("pod_group", (*View).fillPodGroup, podNamespace, podGroupName),
		podFact("kubernetes_version", (*View).fillKubernetesVersion, sameForAllPods),
		podFact("cluster_nodes", func(v *View) { v.Input.ClusterNodes = int64(len(v.state.live)) }, sameForAllPods),
		podFact("pools", func(v *View) { v.Input.Pools = v.state.pools }, sameForAllPods),
		podFact("now", func(v *View) { v.Input.Now = Minute(v.Now) }, sameForAllPods),
		podFact("holds_ahead",
			func(v *View) { v.Input.HoldsAhead = v.state.Ledger.HoldsAhead(v.pod.Priority, v.pod.Age()) },
			podAge),
		engineFact("params", facts.PodScope, sameForAllPods),

		// Facts about a node.
		nodeFact("node", func(in *facts.Input, _ *State, n *node) { in.Node = n.object }, nodeObject),
		nodeFact("allocatable", func(in *facts.Input, _ *State, n *node) { in.Allocatable = n.allocatable }, nodeObject).
			withColumns(func(n *node) facts.Amounts { return n.allocatable }),
		nodeFact("node_images", func(in *facts.Input, _ *State, n *node) { in.NodeImages = n.images }, nodeObject).
			withColumns(func(n *node) facts.Amounts { return n.images }),
		nodeFact("requested", func(in *facts.Input, _ *State, n *node) { in.Requested = n.sums[requests] }, nodePods).
			withColumns(func(n *node) facts.Amounts { return n.sums[requests] }),
		nodeFact("requested_limits",
			func(in *facts.Input, _ *State, n *node) { in.RequestedLimits = n.sums[limits] },
			nodePods).
			withColumns(func(n *node) facts.Amounts { return n.sums[limits] }),
		nodeFact("scoring_requested",
			func(in *facts.Input, _ *State, n *node) { in.ScoringRequested = n.sums[scoring] },
			nodePods).
			withColumns(func(n *node) facts.Amounts { return n.sums[scoring] }),
		nodeFact("used_ports", func(in *facts.Input, _ *State, n *node) { in.UsedPorts = n.ports }, nodePods),
		nodeFact("used_disks", func(in *facts.Input, _ *State, n *node) { in.UsedDisks = n.disks }, nodePods),
		nodeFact("neighbors", func(in *facts.Input, s *State, n *node) { in.Neighbors = s.neighborsOn(n) }, nodePods),
		nodeFact("recent_starts",
			func(in *facts.Input, _ *State, n *node) { in.RecentStarts = recentStarts(n.pods) },
			nodePods),
		nodeFact("devices",
			func(in *facts.Input, s *State, n *node) { in.Devices = s.Devices.On(n.slot, n.trial.deviceOverlay()) },
			nodeDevices),

		// Facts about the pod on a node.
		engineFact("counts", facts.PairScope, podNamespace, podLabels, podNodeConstraints, countedPods),
		pairFact("selected_by",
			func(in *facts.Input, v *View, n *node) { in.SelectedBy = v.selectedByOn(n) },
			podNamespace, podLabels, affinityTerms, otherPods),
		pairFact("claim_fits",
			func(in *facts.Input, v *View, n *node) { in.ClaimFits = v.volumes.Fits(n.object, v.InGang) },
			podVolumes, storageObjects),
		pairFact("attachments", fillAttachments, podVolumes, storageObjects, otherPods),
		pairFact("device_fit",
			func(in *facts.Input, v *View, n *node) {
				in.DeviceFit = *v.Devices.Fit(n.slot, n.trial.deviceOverlay())
			},
			podDeviceClaims, podResources, deviceObjects, otherPods),

		// What only some kinds of rule are asked about.
		engineFact("device", facts.ExtraScope, comparedByEngine),
		engineFact("victim", facts.ExtraScope, comparedByEngine),
		engineFact("gang_requests", facts.ExtraScope, comparedByEngine),
	}
}

// fact is an entry of the catalog. At most one of its fill functions is set.
type fact struct {
	name    string
	scope   facts.Scope
	version []*source

	fillOwn  func(*facts.Input, *Pod)
	fillPod  func(*View)
	fillNode func(*facts.Input, *State, *node)
	fillPair func(*facts.Input, *View, *node)

	amounts func(*node) facts.Amounts // set if State.Amounts can give the fact as columns
}

// ownFact declares a pod-scope fact that needs no cluster. It is filled in once for each Subject.
func ownFact(name string, fill func(*facts.Input, *Pod), version *source, more ...*source) fact {
	return fact{name: name, scope: facts.PodScope, fillOwn: fill, version: append(more, version)}
}

// podFact declares a pod-scope fact. fill sets it in View.Input, once for each attempt.
func podFact(name string, fill func(*View), version *source, more ...*source) fact {
	return fact{name: name, scope: facts.PodScope, fillPod: fill, version: append(more, version)}
}

// nodeFact declares a node-scope fact. It is filled in only for rules that read it.
func nodeFact(name string, fill func(*facts.Input, *State, *node), version nodeSource) fact {
	return fact{name: name, scope: facts.NodeScope, fillNode: fill, version: []*source{version.source}}
}

// pairFact declares a fact that depends on both pod and node. It is filled in only for rules that read it.
// The node may be a Trial's copy, with other pods than the real one.
func pairFact(name string, fill func(*facts.Input, *View, *node), version *source, more ...*source) fact {
	return fact{name: name, scope: facts.PairScope, fillPair: fill, version: append(more, version)}
}

// engineFact declares a fact that the engine fills in, because it differs from one policy or evaluation to the next.
func engineFact(name string, scope facts.Scope, version *source, more ...*source) fact {
	return fact{name: name, scope: scope, version: append(more, version)}
}

// withColumns lets rules read a node's map of amounts for all nodes at once.
func (f fact) withColumns(amounts func(*node) facts.Amounts) fact {
	f.amounts = amounts
	return f
}

// changesWithPods reports whether pods that come and go can change what reads, from the root of the input, covers of f.
func (f *fact) changesWithPods(reads *facts.Reads) bool {
	if !reads.Whole {
		reads = reads.Member(f.name)
	}
	return reads != nil && slices.ContainsFunc(f.version, func(s *source) bool {
		return s.changesWithPods != nil && s.changesWithPods(reads)
	})
}
