package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Request is one pending pod's volumes, as the store stands. The zero value is that of a pod with none.
type Request struct {
	// Claims is the fact of that name.
	Claims []facts.Claim

	store   *Store
	handles handles
}

// Request looks up the volumes that a pod names. use may be nil.
func (s *Store) Request(use *Use) Request {
	if use == nil {
		return Request{}
	}
	r := Request{Claims: s.claimFacts(use), store: s, handles: handles{}}
	s.addHandles(r.handles, use)
	return r
}

// Attaches reports whether the pod has a volume that takes an attach slot.
func (r *Request) Attaches() bool { return len(r.handles) > 0 }

// Attachments returns the fact of that name for a node.
func (r *Request) Attachments(node string) map[string]facts.Attachments {
	if !r.Attaches() {
		return nil
	}
	return r.store.attachmentFacts(r.handles, r.store.attachedTo(node), node)
}

// Fits returns what each claim could get on a node.
//
// A lone pod waits while its volume is provisioned for another node. A gang's members cannot wait for each
// other, so they share a volume that many nodes can mount. Whether it does reach them all is checked once
// it exists, and before any is bound.
func (r *Request) Fits(n *corev1.Node, inGang bool) []facts.ClaimFit {
	fits, _ := r.fit(n, inGang)
	return fits
}

func (r *Request) fit(n *corev1.Node, inGang bool) ([]facts.ClaimFit, []*volume) {
	fits, taken := r.store.fitClaims(r.Claims, n)
	for i, c := range r.Claims {
		if inGang && c.Binding == facts.Delayed && ServesManyNodes(c.Object) {
			fits[i].Reachable = true
		}
	}
	return fits, taken
}

// ServesManyNodes reports whether a claim's volume can be mounted on several nodes at once.
func ServesManyNodes(claim *corev1.PersistentVolumeClaim) bool {
	modes := claim.Spec.AccessModes
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany)
}

// Writes returns what the pod gets on a node. A claim that can get nothing there is
// left alone: whether that matters is for the policies to say.
func (r *Request) Writes(n *corev1.Node, inGang bool) Writes {
	var w Writes
	fits, taken := r.fit(n, inGang)
	for i, c := range r.Claims {
		if taken[i] != nil || fits[i].Provisionable && fits[i].Reachable {
			// In a gang, the claim may have selected another member's node already.
			w.addClaim(r.store, c, taken[i], cmp.Or(c.Object.Annotations[volumehelpers.AnnSelectedNode], n.Name))
		}
	}
	return w
}
