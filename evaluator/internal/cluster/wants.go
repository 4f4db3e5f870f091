package cluster

import (
	"encoding/binary"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Wants says which of the facts that are derived on demand a rule reads.
type Wants struct {
	Neighbors, SelectedBy, ClaimFits, Attachments, DeviceFit bool
}

// WantsOf derives Wants from reads that start at the root of the input.
func WantsOf(reads ...*facts.Reads) Wants {
	has := func(name string) bool {
		return slices.ContainsFunc(reads, func(r *facts.Reads) bool { return r.Whole || r.Member(name) != nil })
	}
	return Wants{has("neighbors"), has("selected_by"), has("claim_fits"), has("attachments"), has("device_fit")}
}

// Storage reports whether any pair-scope fact about volumes or devices is wanted.
func (w Wants) Storage() bool { return w.ClaimFits || w.Attachments || w.DeviceFit }

// OnlyObject reports whether these node-scope reads are untouched by pods that come and go.
func OnlyObject(reads *facts.Reads) bool {
	return !slices.ContainsFunc(reads.Members, func(b facts.Branch) bool {
		return b.Name != "node" && b.Name != "allocatable" && b.Name != "node_images"
	})
}

// CountsPods reports whether reads, from the root of the input, cover a part of an answer that depends on other pods.
func CountsPods(reads *facts.Reads) (found bool) {
	reads.Walk(func(path facts.Path, _ bool) {
		found = found || len(path) < 3 || path[2].Kind != facts.Member || slices.Contains([]string{"here", "on_node", "total", "min"}, path[2].Name)
	})
	return found
}

// Evictable reports whether taking pods off a node can change what a rule with these reads sees there.
func Evictable(pod, node, counts, pair *facts.Reads) bool {
	wants, claims := WantsOf(pair), pod.Member("claims")
	return !OnlyObject(node) || CountsPods(counts) || wants.SelectedBy || wants.Attachments ||
		claims != nil && (claims.Whole || claims.Each.Reaches(facts.Path{{Name: "users"}}))
}

// Fill sets the node-scope fields of in, and the wanted pair-scope ones other than counts.
func (v *View) Fill(in *facts.Input, slot int32, wants Wants) {
	v.fillFrom(in, v.state.slots[slot], wants)
}

func (v *View) fillFrom(in *facts.Input, n *node, wants Wants) {
	v.state.fillFrom(in, n, wants)
	if wants.SelectedBy {
		in.SelectedBy = v.selectedBy(n.slot).facts()
	}
	if wants.ClaimFits {
		in.ClaimFits, _ = v.state.storage.fitClaims(v.Input.Claims, n.object)
	}
	if wants.Attachments {
		in.Attachments = v.state.storage.attachmentFacts(v.handles, n)
	}
	if wants.DeviceFit {
		in.DeviceFit = v.fitDevices(n.slot).DeviceFit
	}
}

// AppendVersion appends a value that changes whenever the wanted pair-scope facts
// of a node may have changed though the node itself has not.
func (v *View) AppendVersion(key []byte, wants Wants) []byte {
	if wants.SelectedBy {
		key = v.appendTermVersions(key)
	}
	if (wants.ClaimFits || wants.Attachments) && len(v.pod.claims)+len(v.pod.inline) > 0 {
		key = binary.AppendUvarint(key, v.state.storage.version)
	}
	if wants.DeviceFit && len(v.Input.DeviceClaims) > 0 {
		key = binary.AppendUvarint(key, v.state.devices.version)
	}
	return key
}
