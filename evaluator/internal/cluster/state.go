// Package cluster holds what is known of a cluster, and derives the facts that
// policies read. It is fed by informers or by files, and does no I/O itself.
package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
)

// State is a cluster at one moment. One goroutine owns it. It keeps the objects
// that it is given and never changes them; nor may the caller.
//
// A node has a slot, a small number that indexes columns of per-node values. It
// keeps the slot for as long as its object exists or any pod names it, so pods
// still use a node's room when it is registered late, or again.
type State struct {
	slots  []*node // nil where free
	free   []int32
	byName map[string]*node
	live   []int32 // slots that have a Node object, ascending

	pods       map[types.UID]*Pod
	namespaces map[string]*corev1.Namespace
	imageNodes map[string]int64
	owners     owners
	tallies    tallies
	layouts    layouts
	terms      terms
	services   services
	storage    storage
	devices    devices
	podGroups  map[objectName]*facts.PodGroup
	kubernetes release
	succeeded  succeeded

	gangs     GangNamer
	gangEpoch uint64                     // grows when the names that pods have cached may be wrong
	requests  *memo.Cache[facts.Amounts] // see sharedRequests

	reservations map[types.UID]*Reservation // of assumed pods
	nominations  nominations
	reclaims     reclaims
	priorities   map[int32]int                 // how many pods have each priority
	budgets      map[string]map[string]*budget // by namespace and name

	objectLog changeLog // Node objects added, changed or deleted
	nodeLog   changeLog // those, and changes to a node's pods
	world     uint64    // changes to anything else
}

// New returns an empty cluster.
func New() *State {
	return &State{
		byName:     map[string]*node{},
		pods:       map[types.UID]*Pod{},
		namespaces: map[string]*corev1.Namespace{},
		imageNodes: map[string]int64{},
		owners:     newOwners(),
		tallies:    newTallies(),
		layouts:    newLayouts(),
		terms:      terms{byKey: map[string]*term{}, index: selectorIndex[*term]{}},
		services:   services{selectors: map[objectName]map[string]string{}, index: selectorIndex[objectName]{}},
		storage:    newStorage(),
		devices:    newDevices(),
		podGroups:  map[objectName]*facts.PodGroup{},
		kubernetes: release{kubelets: kubeversion.Kubelets{}},

		requests: memo.New(1<<20, func(amounts facts.Amounts) int { return 256 + 32*len(amounts) }),

		reservations: map[types.UID]*Reservation{},
		nominations:  nominations{nodeOf: map[types.UID]string{}, on: map[string][]*Pod{}},
		priorities:   map[int32]int{},
		budgets:      map[string]map[string]*budget{},
	}
}

// Set adds or updates an object. Kinds that play no part in placement are ignored.
func (s *State) Set(object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Node:
		s.setNode(o)
	case *corev1.Pod:
		s.setPod(o)
	case *corev1.Namespace:
		s.setNamespace(o.Name, o)
	case *corev1.Service:
		s.setService(nameOf(o), o.Spec.Selector)
	case *policyv1.PodDisruptionBudget:
		s.updateBudget(o, true)
	default:
		if !s.updateStorage(object, true) && !s.updateDevices(object, true) && !s.updatePodGroup(object, true) {
			s.setOwner(object)
		}
	}
}

// Delete removes an object.
func (s *State) Delete(object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Node:
		s.deleteNode(o.Name)
	case *corev1.Pod:
		s.removePod(PodID(o))
		s.forgetSuccess(o)
	case *corev1.Namespace:
		s.setNamespace(o.Name, nil)
	case *corev1.Service:
		s.setService(nameOf(o), nil)
	case *policyv1.PodDisruptionBudget:
		s.updateBudget(o, false)
	default:
		if !s.updateStorage(object, false) && !s.updateDevices(object, false) && !s.updatePodGroup(object, false) {
			s.deleteOwner(object)
		}
	}
}

func (s *State) setNamespace(name string, namespace *corev1.Namespace) {
	if namespace != nil {
		typed := *namespace
		typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}
		namespace = &typed
	}
	if facts.Same(s.namespaces[name], namespace) {
		return
	}
	put(s.namespaces, name, namespace, namespace != nil)
	s.tallies.dropThoseSelectingNamespaces()
	s.gangsMayDiffer()
	if s.gangs.ReadsCluster && s.gangs.ForNeighbors {
		s.refreshNeighbors(func(pod *Pod) bool { return pod.Namespace == name })
	}
	s.world++
}

// namespace returns a Namespace. For one that is not known, it makes up one with just the name and its label.
func (s *State) namespace(name string) *corev1.Namespace {
	if namespace := s.namespaces[name]; namespace != nil {
		return namespace
	}
	return &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
	}
}

// fitCaches scales the caches' limits to the cluster.
func (s *State) fitCaches() {
	nodes := len(s.slots)
	s.tallies.nodes = nodes
	s.layouts.topologies.Fit(nodes)
	s.layouts.scopes.Fit(nodes)
	s.layouts.amounts.Fit(nodes)
	s.owners.lookedUp.Fit(nodes)
}

// Live returns the slots of the existing nodes. It is read-only, and valid until the next change.
func (s *State) Live() []int32 { return s.live }

// Slots returns a bound on the slot numbers.
func (s *State) Slots() int { return len(s.slots) }

// Exists reports whether slot holds an existing node.
func (s *State) Exists(slot int32) bool { return s.slots[slot] != nil && s.slots[slot].object != nil }

// existing returns the node of that name, or nil if it has no Node object.
func (s *State) existing(name string) *node {
	n := s.byName[name]
	if n == nil || n.object == nil {
		return nil
	}
	return n
}

// Slot finds an existing node.
func (s *State) Slot(name string) (int32, bool) {
	if n := s.existing(name); n != nil {
		return n.slot, true
	}
	return 0, false
}

// Name returns the name of the node in slot.
func (s *State) Name(slot int32) string { return s.slots[slot].name }

// claimSlot returns the entry for a node name, making one if need be.
func (s *State) claimSlot(name string) *node {
	if n := s.byName[name]; n != nil {
		return n
	}
	n := newNode(name, int32(len(s.slots)))
	if last := len(s.free) - 1; last >= 0 {
		n.slot = s.free[last]
		s.free = s.free[:last]
	} else {
		s.slots = append(s.slots, nil)
		s.fitCaches()
	}
	s.slots[n.slot] = n
	s.byName[name] = n
	return n
}

func (s *State) releaseIfUnused(n *node) {
	if n.object == nil && len(n.pods) == 0 {
		delete(s.byName, n.name)
		s.slots[n.slot] = nil
		s.free = append(s.free, n.slot)
	}
}

func (s *State) setLive(slot int32, live bool) {
	i, found := slices.BinarySearch(s.live, slot)
	switch {
	case live && !found:
		s.live = slices.Insert(s.live, i, slot)
	case found && !live:
		s.live = slices.Delete(s.live, i, i+1)
	}
}
