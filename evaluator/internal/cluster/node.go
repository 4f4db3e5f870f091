package cluster

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// node is a node name, with its Node object if that exists and the pods that name it.
type node struct {
	name        string
	slot        int32
	object      *corev1.Node // nil while only pods name it
	allocatable facts.Amounts
	images      facts.Amounts
	pods        []*Pod // by namespace and name
	sums        sums
	ports       []facts.Port
	disks       []facts.Disk
	neighbors   []facts.Neighbor // nil until asked for
	// trial is set on a Trial's copy of a node.
	trial *Trial
}

func newNode(name string, slot int32) *node {
	return &node{name: name, slot: slot, sums: sumOf(nil, nil)}
}

func (s *State) setNode(object *corev1.Node) {
	typed := *object
	typed.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}
	n := s.claimSlot(object.Name)
	s.fitCaches()
	if facts.Same(n.object, &typed) {
		n.object = &typed // so that the older copy can be freed
		return
	}
	s.replaceObject(n, &typed)
}

func (s *State) deleteNode(name string) {
	if n := s.existing(name); n != nil {
		s.replaceObject(n, nil)
		s.releaseIfUnused(n)
	}
}

func (s *State) replaceObject(n *node, object *corev1.Node) {
	for name := range n.images {
		s.imageNodes[name]--
		if s.imageNodes[name] == 0 {
			delete(s.imageNodes, name)
		}
	}
	s.countKubelet(n.object, object)
	n.object = object
	n.allocatable = nil
	n.images = nil
	if object != nil {
		n.allocatable = allocatableOf(object)
		n.images = imagesOf(object)
	}
	for name := range n.images {
		s.imageNodes[name]++
	}
	n.sums = sumOf(n.allocatable, n.pods)
	s.setLive(n.slot, object != nil)
	s.TouchObject(n.slot)
}

func allocatableOf(object *corev1.Node) facts.Amounts {
	amounts := facts.Amounts{cpu: 0, memory: 0, podSlot: 0}
	for name, quantity := range object.Status.Allocatable {
		amounts[string(name)] = facts.AmountOf(name, quantity)
	}
	return amounts
}

func imagesOf(object *corev1.Node) facts.Amounts {
	if len(object.Status.Images) == 0 {
		return nil
	}
	sizes := facts.Amounts{}
	for _, image := range object.Status.Images {
		for _, name := range image.Names {
			sizes[name] = max(image.SizeBytes, 0)
		}
	}
	return sizes
}

func comparePods(a, b *Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
}

func (n *node) add(pod *Pod) {
	i, _ := slices.BinarySearchFunc(n.pods, pod, comparePods)
	n.pods = slices.Insert(n.pods, i, pod)
	n.sums.add(pod.needs)
	n.refresh(pod)
}

func (n *node) remove(pod *Pod) {
	i := slices.Index(n.pods, pod)
	n.pods = slices.Delete(n.pods, i, i+1)
	exact := n.sums.subtract(pod.needs, n.allocatable)
	if !exact {
		n.sums = sumOf(n.allocatable, n.pods)
	}
	n.refresh(pod)
}

// refresh brings the lists up to date after pod came or went.
func (n *node) refresh(pod *Pod) {
	n.neighbors = nil
	if len(pod.ports)+len(pod.volumes.Disks()) > 0 {
		n.listHeld()
	}
}

// listHeld lists the ports and disks that the node's pods hold.
func (n *node) listHeld() {
	n.ports = nil
	n.disks = nil
	for _, pod := range n.pods {
		n.ports = append(n.ports, pod.ports...)
		n.disks = append(n.disks, pod.volumes.Disks()...)
	}
	slices.SortFunc(n.ports, func(a, b facts.Port) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.IP, b.IP))
	})
	n.ports = slices.Compact(n.ports)
}
