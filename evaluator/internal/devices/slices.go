package devices

import (
	"crypto/sha256"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1beta2 "k8s.io/api/resource/v1beta2"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// deviceSlice is a ResourceSlice with what is derived from it.
type deviceSlice struct {
	// ResourceSlice has the taints of the DeviceTaintRules added to those of published.
	*resourcev1.ResourceSlice
	published *resourcev1.ResourceSlice

	pool *pool
	// placements has one entry for the whole slice, or with perDeviceNodeSelection one for each device.
	placements []devicePlacement

	// These are derived on demand, and nil when out of date.
	content []byte // see contentDigest
	use     []byte // see useDigest
	// ofClass counts the devices by class, as of Store.classVersion.
	ofClass      map[string]int64
	classVersion uint64
}

// pool is the slices that share a driver and a pool name.
type pool struct {
	id     poolID
	slices []*deviceSlice // of any generation
	poolStatus
}

// poolStatus is what a node's devices depend on beyond the slices that the node reaches.
type poolStatus struct {
	generation int64 // the highest; older slices are ignored
	complete   bool
	// partitioned tells that devices draw on shared counters, so that the use of any device can affect any other.
	partitioned bool
}

// devicePlacement says which nodes can use a slice or a device.
type devicePlacement struct {
	nodeName string
	allNodes bool
	selector *nodeaffinity.LazyErrorNodeSelector
}

func newDevicePlacement(nodeName *string, allNodes *bool, selector *corev1.NodeSelector) devicePlacement {
	p := devicePlacement{nodeName: ptr.Deref(nodeName, ""), allNodes: ptr.Deref(allNodes, false)}
	if selector != nil {
		p.selector = nodeaffinity.NewLazyErrorNodeSelector(selector)
	}
	return p
}

func (p devicePlacement) reaches(n *corev1.Node) bool {
	switch {
	case p.nodeName != "":
		return p.nodeName == n.Name
	case p.selector != nil:
		matches, _ := p.selector.Match(n) // a term that does not parse matches nothing
		return matches
	}
	return p.allNodes
}

func (slice *deviceSlice) nodeName() string { return ptr.Deref(slice.Spec.NodeName, "") }

func (slice *deviceSlice) perDevice() bool {
	return ptr.Deref(slice.Spec.PerDeviceNodeSelection, false)
}

func (slice *deviceSlice) current() bool { return slice.Spec.Pool.Generation == slice.pool.generation }

// reaches reports whether a node can use any device of the slice.
func (slice *deviceSlice) reaches(n *corev1.Node) bool {
	return slices.ContainsFunc(slice.placements, func(p devicePlacement) bool { return p.reaches(n) })
}

func (slice *deviceSlice) deviceID(index int) deviceID {
	return deviceID{slice.pool.id, slice.Spec.Devices[index].Name}
}

// contentDigest is equal for slices that offer the same devices, whatever their pool and nodes.
func (slice *deviceSlice) contentDigest() []byte {
	if slice.content == nil {
		spec := slice.Spec
		spec.Pool = resourcev1.ResourcePool{}
		spec.NodeName = nil
		spec.NodeSelector = nil
		spec.AllNodes = nil
		encoded, _ := spec.Marshal() // fails only for a value that could not have been decoded
		digest := sha256.Sum256(encoded)
		slice.content = digest[:]
	}
	return slice.content
}

func (s *Store) addSlice(object *resourcev1.ResourceSlice) {
	spec := &object.Spec
	id := poolID{spec.Driver, spec.Pool.Name}
	if s.pools[id] == nil {
		s.pools[id] = &pool{id: id}
	}
	slice := &deviceSlice{ResourceSlice: s.withRuleTaints(object), published: object, pool: s.pools[id]}
	if slice.perDevice() {
		for i := range spec.Devices {
			device := &spec.Devices[i]
			slice.placements = append(slice.placements, newDevicePlacement(device.NodeName, device.AllNodes, device.NodeSelector))
		}
	} else {
		slice.placements = []devicePlacement{newDevicePlacement(spec.NodeName, spec.AllNodes, spec.NodeSelector)}
	}

	s.slices[object.Name] = slice
	slice.pool.slices = append(slice.pool.slices, slice)
	if name := slice.nodeName(); name != "" {
		s.local[name] = append(s.local[name], slice)
	} else {
		s.remote = append(s.remote, slice)
	}
	s.poolChanged(slice)
}

func (s *Store) removeSlice(name string) {
	slice := s.slices[name]
	if slice == nil {
		return
	}
	isSlice := func(other *deviceSlice) bool { return other == slice }
	delete(s.slices, name)
	slice.pool.slices = slices.DeleteFunc(slice.pool.slices, isSlice)
	lookup.Put(s.pools, slice.pool.id, slice.pool, len(slice.pool.slices) > 0)
	if node := slice.nodeName(); node != "" {
		rest := slices.DeleteFunc(s.local[node], isSlice)
		lookup.Put(s.local, node, rest, len(rest) > 0)
	} else {
		s.remote = slices.DeleteFunc(s.remote, isSlice)
	}
	s.poolChanged(slice)
}

// poolChanged follows the addition of a slice to its pool, or its removal.
func (s *Store) poolChanged(slice *deviceSlice) {
	p := slice.pool
	before := p.poolStatus
	p.poolStatus = statusOf(p.slices)
	s.touchNodes(slice)
	if p.poolStatus != before || p.partitioned {
		s.touchNodes(p.slices...)
	}
}

func statusOf(all []*deviceSlice) poolStatus {
	var status poolStatus
	for _, slice := range all {
		status.generation = max(status.generation, slice.Spec.Pool.Generation)
	}
	var have, want int64
	for _, slice := range all {
		if slice.Spec.Pool.Generation == status.generation {
			have++
			want = max(want, slice.Spec.Pool.ResourceSliceCount)
			status.partitioned = status.partitioned || len(slice.Spec.SharedCounters) > 0
		}
	}
	status.complete = have == want
	return status
}

// useChanged follows a change to the holds on a device.
func (s *Store) useChanged(id deviceID) {
	p := s.pools[id.pool]
	if p == nil {
		return
	}
	for _, slice := range p.slices {
		lists := slices.ContainsFunc(slice.Spec.Devices, func(d resourcev1.Device) bool { return d.Name == id.name })
		if lists {
			slice.use = nil
		}
		if lists || p.partitioned {
			s.touchNodes(slice)
		}
	}
}

// touchNodes logs a change to the nodes that reach the slices.
func (s *Store) touchNodes(changed ...*deviceSlice) {
	touch := func(slot int32) {
		s.inventories.invalidate(slot)
		s.nodes.Touch(slot)
	}
	for _, slice := range changed {
		if name := slice.nodeName(); name != "" {
			if slot, exists := s.nodes.Slot(name); exists {
				touch(slot)
			}
			continue
		}
		for _, slot := range s.nodes.Live() {
			if slice.reaches(s.nodes.Object(slot)) {
				touch(slot)
			}
		}
	}
}

// updateTaintRule applies the rules afresh to the slices that this rule selects, or did select.
//
// The slice tracker of k8s.io/dynamic-resource-allocation does the same, but only from informers and on goroutines of
// its own. The state is also fed from files, and must show a change as soon as it is set.
func (s *Store) updateTaintRule(rule *resourcev1.DeviceTaintRule, exists bool) {
	before := s.taintRules[rule.Name]
	lookup.Put(s.taintRules, rule.Name, rule, exists)
	if exists && before != nil && equality.Semantic.DeepEqual(before.Spec, rule.Spec) {
		return // the eviction controller often writes the status
	}
	for _, slice := range s.slices {
		if selectsSlice(rule, slice.published) || before != nil && selectsSlice(before, slice.published) {
			slice.ResourceSlice = s.withRuleTaints(slice.published)
			slice.content = nil
			s.poolChanged(slice)
		}
	}
}

// taintRuleFromBeta converts the version that Kubernetes 1.36 serves.
func taintRuleFromBeta(beta *resourcev1beta2.DeviceTaintRule) *resourcev1.DeviceTaintRule {
	taint := beta.Spec.Taint
	return &resourcev1.DeviceTaintRule{ObjectMeta: beta.ObjectMeta, Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: (*resourcev1.DeviceTaintSelector)(beta.Spec.DeviceSelector),
		Taint:          resourcev1.DeviceTaint{Key: taint.Key, Value: taint.Value, Effect: resourcev1.DeviceTaintEffect(taint.Effect)},
	}}
}

// selectsSlice reports whether a rule is about a slice's driver and pool. A rule with no selector selects nothing.
func selectsSlice(rule *resourcev1.DeviceTaintRule, slice *resourcev1.ResourceSlice) bool {
	selector := rule.Spec.DeviceSelector
	return selector != nil && unsetOr(selector.Driver, slice.Spec.Driver) && unsetOr(selector.Pool, slice.Spec.Pool.Name)
}

func unsetOr(wanted *string, value string) bool { return wanted == nil || *wanted == value }

// withRuleTaints returns the slice itself if no rule taints any of its devices, and otherwise a changed copy.
func (s *Store) withRuleTaints(published *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	slice := published
	for _, rule := range s.taintRules {
		if !selectsSlice(rule, published) {
			continue
		}
		for i := range published.Spec.Devices {
			if !unsetOr(rule.Spec.DeviceSelector.Device, published.Spec.Devices[i].Name) {
				continue
			}
			if slice == published {
				slice = published.DeepCopy()
			}
			slice.Spec.Devices[i].Taints = append(slice.Spec.Devices[i].Taints, rule.Spec.Taint)
		}
	}
	return slice
}
