package link

import (
	"crypto/sha256"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

var (
	// refusingKinds are the rules that can keep a pod from a node, or on one. A policy that has one in force is a filter.
	refusingKinds = kindsWith(policy.Filters, policy.Groups, policy.Protects)
	// filterKinds adds the rules that those depend on.
	filterKinds = kindsWith(policy.Filters, policy.Groups, policy.Protects, policy.Supports)
)

func kindsWith(roles ...policy.Role) []policy.Kind {
	var kinds []policy.Kind
	for kind := range policy.Kinds {
		if slices.Contains(roles, kind.Role()) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// filterSet holds filters by name.
type filterSet map[string]*policy.Policy

// filters returns the policies that can refuse a pod in some profile.
func (s *Set) filters() filterSet {
	filters := filterSet{}
	for _, profile := range s.Profiles {
		for _, p := range profile.Policies {
			inForce := func(kind policy.Kind) bool { return p.Rules[kind] != nil }
			if p.Mode == policy.Enforce && slices.ContainsFunc(refusingKinds, inForce) {
				filters[p.Name] = p.Compiled
			}
		}
	}
	return filters
}

// definition returns the policy that has a name, whatever its mode, or nil.
func (s *Set) definition(name string) *policy.Policy {
	if p := s.Profiles[0].policy(name); p != nil {
		return p.Compiled
	}
	return nil
}

func (p *Profile) policy(name string) *Policy {
	for _, one := range p.Policies {
		if one.Name == name {
			return one
		}
	}
	return nil
}

// filterReads returns all that a policy's filter reads.
func filterReads(p *policy.Policy) []policy.Read {
	var reads []policy.Read
	for _, kind := range filterKinds {
		if rule := p.Rules[kind]; rule != nil {
			reads = append(reads, rule.Reads...)
		}
	}
	return reads
}

// dataPaths returns the constant start of each path that a policy's filter reads in data.
// An empty path means that it can read any key.
func dataPaths(p *policy.Policy) []facts.Path {
	var paths []facts.Path
	for _, read := range filterReads(p) {
		if read.Data && (len(read.Path) > 0 || read.Whole) {
			paths = append(paths, staticPrefix(read.Path))
		}
	}
	return paths
}

// readData reports whether any of the filters can read the data at path, or a part of it.
func (filters filterSet) readData(path facts.Path) bool {
	for _, p := range filters {
		for _, read := range dataPaths(p) {
			shared := min(len(read), len(path))
			if slices.Equal(read[:shared], path[:shared]) {
				return true
			}
		}
	}
	return false
}

// filterReadsParam reports whether a policy's filter can read a param.
func filterReadsParam(p *policy.Policy, name string) bool {
	wanted := facts.Path{{Name: "params"}, {Name: name}}
	return slices.ContainsFunc(filterReads(p), func(read policy.Read) bool {
		if read.Data || len(read.Path) == 0 && !read.Whole {
			return false
		}
		path := staticPrefix(read.Path)
		shared := min(len(path), len(wanted))
		return slices.Equal(path[:shared], wanted[:shared])
	})
}

// sameFilter reports whether two policies filter with the same code.
func sameFilter(a, b *policy.Policy) bool {
	for _, kind := range filterKinds {
		left, right := a.Rules[kind], b.Rules[kind]
		if (left == nil) != (right == nil) || left != nil && left.Identity != right.Identity {
			return false
		}
	}
	return true
}

// valueAt returns the data at a path of constant keys.
func valueAt(root map[string]any, path facts.Path) (value any, defined bool) {
	value = root
	for _, step := range path {
		entries, _ := value.(map[string]any)
		value, defined = entries[step.Name]
		if !defined {
			return nil, false
		}
	}
	return value, true
}

func dataName(path facts.Path) string {
	return append(facts.Path{{Name: "data"}}, path...).String()
}

func digestOfText(text string) digest { return sha256.Sum256([]byte(text)) }
