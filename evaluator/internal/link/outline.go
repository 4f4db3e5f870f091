package link

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Outline says what one source gives to a set, whether or not a later source replaces it.
type Outline struct {
	Source   string
	Policies map[string]*policy.Policy
	Settings map[string]policy.Settings // from its settings files, by policy
	Data     map[string]any             // with an empty map for each feed
	// These name its files, but for blank ones and tests.
	RegoFiles, DataFiles []string
}

// Outlines describes the set's sources, from the weakest to the strongest.
func (s *Set) Outlines() []Outline {
	var outlines []Outline
	for _, b := range s.bundles {
		o := Outline{
			Source: b.name, Data: b.data.root,
			Policies: map[string]*policy.Policy{}, Settings: map[string]policy.Settings{},
		}
		for _, p := range b.policies {
			o.Policies[p.Name] = p
		}
		for _, entry := range b.overrides {
			o.Settings[entry.policy] = o.Settings[entry.policy].Merge(entry.settings)
		}
		for _, file := range b.files {
			switch role := roleOf(file.Name); {
			case len(bytes.TrimSpace(file.Text)) == 0:
			case role == regoFile && !strings.HasSuffix(strings.ToLower(file.Name), "_test.rego"):
				o.RegoFiles = append(o.RegoFiles, file.Name)
			case role == dataFile:
				o.DataFiles = append(o.DataFiles, file.Name)
			}
		}
		outlines = append(outlines, o)
	}
	return outlines
}

// Provenance returns the source of a policy, or "" if there is no such policy. The fingerprint
// changes whenever the policy's rules do, or the params or data that they read.
func (s *Set) Provenance(name string) (source, fingerprint string) {
	for _, profile := range s.Profiles {
		for _, p := range profile.Policies {
			if p.Name != name {
				continue
			}
			source = cmp.Or(source, p.Source)
			for _, rule := range p.Rules {
				if rule != nil {
					fingerprint += string(rule.ID[:])
				}
			}
		}
	}
	return source, fingerprint
}

// SwitchedOff describes each filter of a source that another source's settings take out of force, for all pods or some.
func (s *Set) SwitchedOff(source string) []string {
	var notes []string
	for _, profile := range s.Profiles {
		for _, p := range profile.Policies {
			if p.Source != source {
				continue
			}
			if by, setting := s.offSwitch(p, profile.Name); by != "" && by != source {
				notes = append(notes, fmt.Sprintf("%s switches off the filter of policy %s, with %s", by, p.Name, setting))
			} else if by, setting := s.narrower(p); by != "" && by != source {
				notes = append(notes, fmt.Sprintf("%s enforces policy %s for only some pods, with %s", by, p.Name, setting))
			}
		}
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

// offSwitch returns the setting that keeps a policy from refusing, and the source that gives it, if there is one.
func (s *Set) offSwitch(p *Policy, profile string) (source, setting string) {
	if !hasGuard(p.Compiled) {
		return "", ""
	}
	if by, last := s.lastToSet(p.Name, func(given policy.Settings) bool { return given.Mode != "" }); by != "" {
		if last.Mode != policy.Enforce {
			return by, "mode: " + string(last.Mode)
		}
	}
	if by, last := s.lastToSet(p.Name, func(given policy.Settings) bool { return given.Profiles != nil }); by != "" {
		if profile != "" && !slices.Contains(last.Profiles, profile) {
			return by, "profiles: [" + strings.Join(last.Profiles, ", ") + "]"
		}
	}
	if hasRole(p.Compiled, policy.Filters) && !p.Filter {
		by, _ := s.lastToSet(p.Name, func(given policy.Settings) bool { return given.Filter != nil })
		return by, "filter: false"
	}
	return "", ""
}

// narrower returns the setting that has an enforced policy refuse only some pods, and its source, if there is one.
func (s *Set) narrower(p *Policy) (source, setting string) {
	if p.Mode != policy.Enforce || !hasRole(p.Compiled, policy.Filters, policy.Protects) {
		return "", ""
	}
	if p.shared() {
		source, _ = s.lastToSet(p.Name, func(given policy.Settings) bool { return given.Percent != nil })
		return source, fmt.Sprint("percent: ", *p.Percent)
	}
	if !policy.Namespaces(p.NamespaceSelector).Empty() {
		source, _ = s.lastToSet(p.Name, func(given policy.Settings) bool { return given.NamespaceSelector != nil })
	}
	return source, "namespace_selector"
}

// lastToSet finds the strongest source whose settings for a policy pass a test.
func (s *Set) lastToSet(name string, test func(policy.Settings) bool) (source string, settings policy.Settings) {
	for _, b := range slices.Backward(s.bundles) {
		for _, entry := range slices.Backward(b.overrides) {
			if entry.policy == name && test(entry.settings) {
				return b.name, entry.settings
			}
		}
	}
	return "", policy.Settings{}
}

// guardRoles are those of the rules that can keep a pod from a node, or on one.
var guardRoles = []policy.Role{policy.Filters, policy.Groups, policy.Protects}

// Guards reports whether rules of a kind can keep a pod from a node, or on one.
func Guards(kind policy.Kind) bool { return slices.Contains(guardRoles, kind.Role()) }

func hasGuard(p *policy.Policy) bool { return hasRole(p, guardRoles...) }

// DataPaths returns the constant start of each path that a rule reads in data. An empty path can reach any key.
func DataPaths(rule *policy.Rule) (paths []facts.Path) {
	for _, read := range rule.Reads {
		if read.Data && (len(read.Path) > 0 || read.Whole) {
			paths = append(paths, read.Path.StaticPrefix())
		}
	}
	return paths
}
