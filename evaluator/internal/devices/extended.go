package devices

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// extendedResources are a pod's requests for extended resources that a DeviceClass backs. On a node that lists such a
// resource, a device plugin provides it. For the others the scheduler makes one ResourceClaim, which the pod owns.
type extendedResources struct {
	pod     *corev1.Pod
	uid     types.UID
	minor   int64
	names   []string // sorted
	classes []string // parallel to names
	// stored is a claim that an earlier attempt made. While it exists, no other is made.
	stored *resourcev1.ResourceClaim
}

// classBacking returns the class whose devices provide an extended resource, or nil.
// Of several that name the resource, the API prescribes the newest, and then the first by name.
func (c deviceClasses) classBacking(resource string) *resourcev1.DeviceClass {
	if name, implicit := strings.CutPrefix(resource, resourcev1.ResourceDeviceClassPrefix); implicit {
		return c[name]
	}
	var best *resourcev1.DeviceClass
	for _, class := range c {
		if class.Spec.ExtendedResourceName == nil || *class.Spec.ExtendedResourceName != resource {
			continue
		}
		if best == nil || cmp.Or(best.CreationTimestamp.Compare(class.CreationTimestamp.Time), cmp.Compare(class.Name, best.Name)) < 0 {
			best = class
		}
	}
	return best
}

// extendedClaimOwner returns the pod for whose extended resources a claim was made, if it was. claim may be nil.
func extendedClaimOwner(claim *resourcev1.ResourceClaim) (types.UID, bool) {
	if claim == nil || claim.Annotations[resourcev1.ExtendedResourceClaimAnnotation] != "true" {
		return "", false
	}
	return lookup.ControllerOf(claim), true
}

func (s *Store) indexExtendedClaim(claim *resourcev1.ResourceClaim) {
	if pod, extended := extendedClaimOwner(claim); extended {
		s.extendedClaims[pod] = append(s.extendedClaims[pod], lookup.NameOf(claim))
	}
}

func (s *Store) unindexExtendedClaim(claim *resourcev1.ResourceClaim) {
	if pod, extended := extendedClaimOwner(claim); extended {
		rest := slices.DeleteFunc(s.extendedClaims[pod], func(name lookup.Name) bool { return name == lookup.NameOf(claim) })
		lookup.Put(s.extendedClaims, pod, rest, len(rest) > 0)
	}
}

func (s *Store) addExtendedResources(p *podDevices, pod Pod) {
	object := pod.Object
	e := &p.extended
	e.pod, e.uid, e.minor = object, pod.UID, pod.Minor
	for _, name := range pod.Extended {
		if class := s.classes.classBacking(name); class != nil {
			e.names = append(e.names, name)
			e.classes = append(e.classes, class.Name)
		}
	}
	if len(e.names) == 0 {
		return
	}
	for _, name := range s.extendedClaims[pod.UID] {
		claim := s.claims[name]
		givenUp := claim.DeletionTimestamp != nil && !allocated(claim)
		if name.Namespace == object.Namespace && !givenUp {
			e.stored = claim
		}
	}
	claim := e.stored
	if claim == nil {
		claim, _ = e.claimFor(func(string) bool { return true })
	} else {
		p.add(claim)
	}
	if claim != nil {
		fact := s.claimFact(claim, object)
		fact.Extended = true
		p.facts = append(p.facts, fact)
	}
}

// lacks reports whether no device plugin provides a resource on the node.
func lacks(n *corev1.Node, resource string) bool {
	quantity := n.Status.Allocatable[corev1.ResourceName(resource)]
	return quantity.Sign() <= 0
}

// suits reports whether the stored claim is ready for use, and covers just what the node lacks.
// If it suits no node, it is deleted and the pod starts afresh.
func (e *extendedResources) suits(n *corev1.Node) bool {
	status := e.pod.Status.ExtendedResourceClaimStatus
	if !allocated(e.stored) || status == nil || status.ResourceClaimName != e.stored.Name {
		return false
	}
	for _, name := range e.names {
		covered := slices.ContainsFunc(status.RequestMappings, func(m corev1.ContainerExtendedResourceRequest) bool {
			return m.ResourceName == name
		})
		if covered != lacks(n, name) {
			return false
		}
	}
	return true
}

// claimOn returns the claim to make for the pod on a node, or nil.
func (e *extendedResources) claimOn(n *corev1.Node) (*resourcev1.ResourceClaim, []corev1.ContainerExtendedResourceRequest) {
	if e.stored != nil || len(e.names) == 0 {
		return nil, nil
	}
	return e.claimFor(func(resource string) bool { return lacks(n, resource) })
}

// claimFor returns a claim for the wanted resources, or nil if there are none, and which container gets which request.
func (e *extendedResources) claimFor(
	wanted func(resource string) bool,
) (*resourcev1.ResourceClaim, []corev1.ContainerExtendedResourceRequest) {
	plan := extendedPlan{pod: e.pod, oneRequestEach: e.minor < 35}
	for i, name := range e.names {
		if wanted(name) {
			plan.addResource(corev1.ResourceName(name), e.classes[i])
		}
	}
	if len(plan.requests) == 0 {
		return nil, nil
	}
	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace:   e.pod.Namespace,
		Name:        e.pod.Name + "-extended-resources",
		Annotations: map[string]string{resourcev1.ExtendedResourceClaimAnnotation: "true"},
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: "v1", Kind: "Pod", Name: e.pod.Name, UID: e.uid, Controller: new(true)},
		},
	}}
	claim.Spec.Devices.Requests = plan.requests
	return claim, plan.mappings
}

// uniqueClaimName has the form that generateName gives. The name is chosen here so that the devices can be held under
// it, and so that a request whose reply was lost can be repeated. Another salt gives another name.
func uniqueClaimName(base string, pod types.UID, salt uint64) string {
	const maxPrefix, suffix = 58, 5
	prefix := base + "-"
	digest := sha256.Sum256(fmt.Append(nil, pod, "/", salt))
	return prefix[:min(len(prefix), maxPrefix)] + strings.ToLower(base32.StdEncoding.EncodeToString(digest[:])[:suffix])
}

// extendedPlan turns the requests of containers into those of a claim.
type extendedPlan struct {
	pod *corev1.Pod
	// oneRequestEach is for a server that maps a container's resource to one request only, as 1.34 does.
	oneRequestEach bool
	requests       []resourcev1.DeviceRequest
	mappings       []corev1.ContainerExtendedResourceRequest
}

// addResource gives each container and sidecar a request of its own. An ordinary init container borrows the requests
// of those that start after it has ended. All init containers share one more request for what that leaves short.
func (p *extendedPlan) addResource(resource corev1.ResourceName, class string) {
	containers := slices.Concat(p.pod.Spec.InitContainers, p.pod.Spec.Containers)
	var later []resourcev1.DeviceRequest // of the containers visited so far, which start later
	var shortfall *resourcev1.DeviceRequest
	for i := len(containers) - 1; i >= 0; i-- {
		container := &containers[i]
		count := facts.AmountOf(resource, container.Resources.Requests[resource])
		if count == 0 {
			continue
		}
		use := func(request string) {
			p.mappings = append(p.mappings, corev1.ContainerExtendedResourceRequest{
				ContainerName: container.Name, ResourceName: string(resource), RequestName: request,
			})
		}
		position := slices.Index(slices.Sorted(maps.Keys(container.Resources.Requests)), resource)
		own := resourcev1.DeviceRequest{
			Name: fmt.Sprintf("container-%d-request-%d", i, position),
			Exactly: &resourcev1.ExactDeviceRequest{
				DeviceClassName: class, AllocationMode: resourcev1.DeviceAllocationModeExactCount,
			},
		}
		if i >= len(p.pod.Spec.InitContainers) || facts.IsSidecar(container) {
			own.Exactly.Count = count
			later = append(later, own)
			use(own.Name)
			continue
		}
		for _, request := range later {
			if count > 0 && (!p.oneRequestEach || request.Exactly.Count >= count) {
				count -= request.Exactly.Count
				use(request.Name)
			}
		}
		if count > 0 {
			shortfall = cmp.Or(shortfall, &own)
			shortfall.Exactly.Count = max(shortfall.Exactly.Count, count)
			use(shortfall.Name)
		}
	}
	slices.Reverse(later)
	p.requests = append(p.requests, later...)
	if shortfall != nil {
		p.requests = append(p.requests, *shortfall)
	}
}
