package cluster

import (
	"encoding/binary"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// source is something that facts are derived from. A fact's sources make up its version.
type source struct {
	// identity appends a part of the pending pod. Pods that agree on every such part get the same
	// facts, so they can be in one equivalence class.
	identity func(key []byte, s *Subject) []byte
	// revision appends a value that changes when a pair-scope fact may change on a node that has not changed itself.
	// Pod-scope facts need none, because caches compare their values.
	revision func(key []byte, v *View) []byte
	// changesWithPods reports whether evicting pods can change the part of a fact that reads covers.
	changesWithPods func(reads *facts.Reads) bool
}

// nodeSource is the version of a node-scope fact. Caches follow those facts through the state's logs
// of changed nodes, so whatever changes one must record the node in the log that is named here.
type nodeSource struct{ source *source }

var (
	// nodeObject is the Node object, whose changes are in State.objectLog.
	nodeObject = nodeSource{&source{}}
	// nodePods is the Node object and the pods on it, whose changes are in State.nodeLog.
	nodePods = nodeSource{otherPods}
	// nodeDevices is the devices that the node reaches and the claims of pods on them, whose changes are there too.
	nodeDevices = nodeSource{otherPods}
)

// Sources that caches need no help with.
var (
	// sameForAllPods is for a pod-scope fact that owes nothing to the pod.
	sameForAllPods = &source{}
	// comparedByEngine is for a fact of which the engine itself compares the parts that rules read.
	comparedByEngine = &source{}
	// podAge would make every pod unique, so the engine adds it to the identity only if a rule reads holds_ahead.
	podAge = &source{}
)

// Parts of the pending pod.
var (
	podNamespace = &source{identity: func(key []byte, s *Subject) []byte {
		return facts.AppendText(key, s.pod.Namespace)
	}}
	podLabels = &source{identity: func(key []byte, s *Subject) []byte {
		return facts.AppendWhole(key, facts.Of(&metav1.LabelSelector{MatchLabels: s.pod.Labels}))
	}}
	podController = &source{identity: func(key []byte, s *Subject) []byte {
		key = facts.AppendText(key, string(s.pod.controller.uid))
		key = facts.AppendText(key, s.pod.controller.kind)
		return facts.AppendText(key, s.pod.controller.name)
	}}
	podNodeConstraints = &source{identity: func(key []byte, s *Subject) []byte {
		key = appendNodeAffinity(key, s.Object())
		return appendTolerations(key, s.Object())
	}}
	podImages = &source{identity: func(key []byte, s *Subject) []byte {
		for _, name := range imageNames(s.Object()) {
			key = facts.AppendText(key, name)
		}
		return append(key, 0)
	}}
	podResources = ownValues("requests", "limits", "scoring_requests", "host_ports")
	podVolumes   = uniqueIf(func(s *Subject) bool {
		return s.pod.volumes != nil
	})
	podDeviceClaims = uniqueIf(func(s *Subject) bool { return len(s.Object().Spec.ResourceClaims) > 0 })
)

// ownValues is the values of some facts that ownFact declares.
func ownValues(names ...string) *source {
	var reads facts.Reads
	for _, name := range names {
		reads.Add(facts.Path{{Name: name}}, true)
	}
	return &source{identity: func(key []byte, s *Subject) []byte { return reads.AppendKey(key, s.input.Value()) }}
}

// uniqueIf puts each pod that passes the test in an equivalence class of its own.
func uniqueIf(test func(*Subject) bool) *source {
	return &source{identity: func(key []byte, s *Subject) []byte {
		if test(s) {
			return facts.AppendText(key, string(s.pod.UID))
		}
		return append(key, 0)
	}}
}

// Parts of the cluster.
var (
	// otherPods is the pods that are on nodes.
	otherPods = &source{changesWithPods: func(*facts.Reads) bool { return true }}
	// claimUsers is the pods that use the pending pod's claims.
	claimUsers = &source{changesWithPods: func(claims *facts.Reads) bool {
		return claims.Whole || claims.Each.Reaches(facts.Path{{Name: "users"}})
	}}
	// countedPods is the pods that a policy's questions count. Count.AppendVersion gives each question's revision.
	countedPods = &source{changesWithPods: readsPodCounts}

	affinityTerms  = &source{revision: func(key []byte, v *View) []byte { return v.appendTermVersions(key) }}
	storageObjects = &source{revision: func(key []byte, v *View) []byte {
		if v.pod.volumes == nil {
			return key
		}
		return binary.AppendUvarint(key, v.state.Volumes.Version())
	}}
	deviceObjects = &source{revision: func(key []byte, v *View) []byte {
		return v.Devices.AppendVersion(key, v.state.Ledger.Len() > 0)
	}}
)

// podCountFields are the fields of an answer that count pods. The others describe nodes.
var podCountFields = []string{"here", "on_node", "total", "groups", "min"}

// readsPodCounts reports whether reads, which start at the counts field, cover any of podCountFields.
func readsPodCounts(reads *facts.Reads) bool {
	found := len(reads.Members) == 0 && reads.Each == nil && reads.Computed == nil
	reads.Walk(func(path facts.Path, _ bool) {
		namesField := len(path) >= 2 && path[1].Kind == facts.Member // path[0] is the question
		if !namesField || slices.Contains(podCountFields, path[1].Name) {
			found = true
		}
	})
	return found
}

// AppendIdentity appends the pod's priority, and all of the pod that facts other than the pod object are
// derived from. Subjects with equal identities get equal such facts in any cluster.
func (s *Subject) AppendIdentity(key []byte) []byte {
	key = binary.AppendVarint(key, int64(s.pod.Priority))
	for _, part := range catalog.identities {
		key = part.identity(key, s)
	}
	return key
}

// AppendVersion appends a value that changes whenever the wanted pair-scope facts
// of a node may have changed though the node itself has not.
func (v *View) AppendVersion(key []byte, wants Wants) []byte {
	for rest := wants & catalog.pairFacts; rest != 0; rest = rest.withoutFirst() {
		for _, part := range rest.first().version {
			if part.revision != nil {
				key = part.revision(key, v)
			}
		}
	}
	return key
}
