// Package cluster holds what is known of a cluster, and derives the facts that
// policies read. It is fed by informers or by files, and does no I/O itself.
package cluster

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/devices"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/evictions"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/ledger"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/memo"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/volumes"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
)

// State is a cluster at one moment. One goroutine owns it. It keeps the objects
// that it is given and never changes them; nor may the caller.
type State struct {
	Nodes
	// The parts that own their state. Set and Delete hand each its kinds of object.
	Owners    *Owners
	Succeeded Succeeded
	Volumes   *volumes.Store
	Devices   *devices.Store
	Ledger    *Ledger
	Budgets   evictions.Budgets
	Reclaims  evictions.Reclaims
	Bars      evictions.Bars
	// Vacating has the nodes that are being emptied, by name. They take a pod only if no other node will.
	Vacating map[string]bool
	// Leaving has the pods on nodes that are terminating, or have been chosen as victims.
	Leaving map[types.UID]bool

	pods         map[types.UID]*Pod
	priorities   map[int32]int              // how many pods have each priority
	reservations map[types.UID]*Reservation // of assumed pods
	slimPods     int
	tallies      tallies
	terms        terms
	requests     *memo.Cache[facts.Amounts] // see sharedRequests

	namespaces map[string]*corev1.Namespace
	imageNodes map[string]int64
	services   services
	podGroups  map[lookup.Name]*facts.PodGroup
	kubernetes release
	pools      []facts.Pool

	world    uint64 // counts the changes that no log and no part above counts
	passing  uint64 // how far what-ifs have moved the stamp
	contexts Contexts
}

// New returns an empty cluster.
func New() *State {
	s := &State{
		Nodes:        Nodes{byName: map[string]*node{}, layouts: newLayouts()},
		Volumes:      volumes.New(),
		pods:         map[types.UID]*Pod{},
		priorities:   map[int32]int{},
		Vacating:     map[string]bool{},
		Leaving:      map[types.UID]bool{},
		reservations: map[types.UID]*Reservation{},
		tallies:      newTallies(),
		terms:        terms{byKey: map[string]*term{}, index: lookup.Selectors[*term]{}},
		requests:     memo.New(1<<20, func(amounts facts.Amounts) int { return 256 + 32*len(amounts) }),
		namespaces:   map[string]*corev1.Namespace{},
		imageNodes:   map[string]int64{},
		services:     services{selectors: map[lookup.Name]map[string]string{}, index: lookup.Selectors[lookup.Name]{}},
		podGroups:    map[lookup.Name]*facts.PodGroup{},
		kubernetes:   release{kubelets: kubeversion.Kubelets{}},
	}
	s.Owners = newOwners(s.refreshNeighbors)
	s.Devices = devices.New(deviceHost{s})
	s.Budgets.Moving = func() []types.UID { return shortByMoves(s) }
	s.Ledger = ledger.New[*Pod](func(node string) {
		if n := s.byName[node]; n != nil {
			s.Touch(n.slot)
		}
	})
	return s
}

// fitCaches scales the caches' limits to the cluster.
func (s *State) fitCaches() {
	nodes := len(s.slots)
	s.tallies.nodes = nodes
	s.layouts.topologies.Fit(nodes)
	s.layouts.scopes.Fit(nodes)
	s.layouts.amounts.Fit(nodes)
	s.Owners.lookedUp.Fit(nodes)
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
		s.services.set(lookup.NameOf(o), o.Spec.Selector)
	case *policyv1.PodDisruptionBudget:
		s.Budgets.Update(o, true)
	default:
		if !s.Volumes.Update(object, true) && !s.Devices.Update(object, true) && !s.updatePodGroup(object, true) {
			s.Owners.set(object)
		}
	}
}

// Delete removes an object.
func (s *State) Delete(object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Node:
		s.deleteNode(o.Name)
	case *corev1.Pod:
		s.depart(PodID(o))
		s.Succeeded.forget(o)
	case *corev1.Namespace:
		s.setNamespace(o.Name, nil)
	case *corev1.Service:
		s.services.set(lookup.NameOf(o), nil)
	case *policyv1.PodDisruptionBudget:
		s.Budgets.Update(o, false)
	default:
		if !s.Volumes.Update(object, false) && !s.Devices.Update(object, false) && !s.updatePodGroup(object, false) {
			s.Owners.delete(object)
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
	lookup.Put(s.namespaces, name, namespace, namespace != nil)
	s.tallies.dropThoseSelectingNamespaces()
	s.contexts.Namespaces++
	s.world++
}

// HasNamespace reports whether a Namespace is known.
func (s *State) HasNamespace(name string) bool { return s.namespaces[name] != nil }

// Namespace returns a Namespace. For one that is not known, it makes up one with just the name and its label.
func (s *State) Namespace(name string) *corev1.Namespace {
	if namespace := s.namespaces[name]; namespace != nil {
		return namespace
	}
	return &corev1.Namespace{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}},
	}
}
