package link

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// requirementPolicy is the policy that refuses every node while a requirement is not met.
// No file can give a policy this name, and it tells the reader of a pod's message where to look.
const requirementPolicy = "--require"

// failingProgram stands in for a rule that must not give a verdict. A filter that fails refuses
// the node, and unlike a denial it never leads to an eviction.
type failingProgram struct{ reason string }

func (p failingProgram) Eval(context.Context, *policy.Call) (any, error) {
	return nil, errors.New(p.reason)
}

func failingRule(pos policy.Pos, reason string) *policy.Rule {
	return &policy.Rule{Program: failingProgram{reason}, Pos: pos, Identity: reason}
}

// blockReaders makes each filter fail that reads an undefined key which a broken source may define.
// Left alone, it would pass every node.
func blockReaders(set *Set, withheld []WithheldData) (*Set, []Blocked) {
	if len(withheld) == 0 {
		return set, nil
	}
	var blocked []Blocked
	var overlays []*Bundle
	filters := set.filters()
	for _, name := range slices.Sorted(maps.Keys(filters)) {
		original := set.Profiles[0].policy(name)
		failing := *original.Compiled
		var why Blocked
		for _, kind := range filterKinds {
			rule := failing.Rules[kind]
			if rule == nil {
				continue
			}
			broken, reason := withheldFrom(rule, set.Data.Root, withheld)
			if broken == "" {
				continue
			}
			// The reads stay, because they are how a policy is known to use its params.
			failing.Rules[kind] = failingRule(rule.Pos, reason)
			failing.Rules[kind].Reads = rule.Reads
			why = Blocked{Policy: name, Source: original.Source, BrokenSource: broken, Reason: reason}
		}
		if why.Policy == "" {
			continue
		}
		overlay := newOverlay(original.Source, why)
		overlay.files = original.bundle.files
		overlay.policies = []*policy.Policy{&failing}
		overlays = append(overlays, overlay)
		blocked = append(blocked, why)
	}
	if len(overlays) == 0 {
		return set, nil
	}
	blocking := mustLink(slices.Concat(set.bundles, overlays), set.profiles)
	blocking.Warnings = set.Warnings
	return blocking, blocked
}

// withheldFrom finds a broken source that may define an undefined key which a rule reads.
func withheldFrom(rule *policy.Rule, root map[string]any, withheld []WithheldData) (source, reason string) {
	for _, read := range rule.Reads {
		if !read.Data || len(read.Path) == 0 && !read.Whole {
			continue
		}
		path := staticPrefix(read.Path)
		readsAnyKey := len(path) == 0
		for _, w := range withheld {
			for _, key := range w.Keys {
				_, defined := root[key]
				if !defined && (readsAnyKey || path[0].Name == key) {
					name := dataName(facts.Path{{Name: key}})
					return w.Source, fmt.Sprintf("it reads %s, which is in %s, and that is broken", name, w.Source)
				}
			}
			top := path[:min(1, len(path))]
			_, defined := valueAt(root, top)
			if w.Unreadable && (readsAnyKey || !defined) {
				return w.Source, fmt.Sprintf("it reads %s, which may be in a data file of %s that cannot be read",
					dataName(top), w.Source)
			}
		}
	}
	return "", ""
}

// unmetRequirements describes each required policy that is not enforced, and each required path that data lacks.
func unmetRequirements(set *Set, required []string) []string {
	var unmet []string
	for _, name := range required {
		var problem string
		if dotted, isData := strings.CutPrefix(name, "data."); isData {
			problem = set.whyUndefined(dotted)
		} else {
			problem = set.whyNotEnforced(name)
		}
		if problem != "" {
			unmet = append(unmet, problem)
		}
	}
	return unmet
}

func (s *Set) whyUndefined(dotted string) string {
	var path facts.Path
	for name := range strings.SplitSeq(dotted, ".") {
		path = append(path, facts.Step{Name: name})
	}
	nested, _ := valueAt(s.Data.Root, path)
	if nested != nil || s.Data.Root[dotted] != nil { // a key may have dots of its own
		return ""
	}
	if s.isFed(path) {
		return fmt.Sprintf("data.%s is a feed, whose entries cannot be required; require data.%[1]s", path[0].Name)
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Data.Root)), func(key string) bool { return key == dotted })
	return "no source defines data." + dotted + policy.Suggest(dotted, others)
}

// whyNotEnforced is satisfied by any one profile, since a policy may serve only some of them.
func (s *Set) whyNotEnforced(name string) string {
	compiled := s.definition(name)
	if compiled == nil {
		var known []string
		for _, p := range s.Profiles[0].Policies {
			known = append(known, p.Name)
		}
		return "no source defines policy " + name + policy.Suggest(name, known)
	}
	hasRule := func(kind policy.Kind) bool { return compiled.Rules[kind] != nil }
	hasFilter := slices.ContainsFunc(kindsWith(policy.Filters), hasRule)
	var why string
	for _, profile := range s.Profiles {
		p := profile.policy(name)
		switch {
		case p.Mode != policy.Enforce:
			why = "its mode is " + string(p.Mode)
		case hasFilter && !p.Filter:
			why = "its filter is turned off"
		case !hasFilter && compiled.Rules[policy.Score] != nil && p.Weight == 0:
			why = "its weight is 0"
		default:
			return ""
		}
	}
	return fmt.Sprintf("policy %s is not enforced: %s", name, why)
}

// refuseAll returns a copy of a set with a filter that comes first and fails on every node.
// The filter is not linked in, so that no settings can turn it off.
func refuseAll(set *Set, reason string) *Set {
	compiled := &policy.Policy{
		Name:        requirementPolicy,
		Description: "Places no pod until the required policies and data are in force.",
		Pos:         policy.Pos{File: requirementPolicy},
	}
	compiled.Rules[policy.Deny] = failingRule(compiled.Pos, reason)
	overlay := newOverlay(requirementPolicy, reason)
	overlay.policies = []*policy.Policy{compiled}
	guard := mustLink([]*Bundle{overlay}, nil).Profiles[0].Policies

	refusing := *set
	refusing.Structure = digestOfText(string(set.Structure[:]) + reason)
	refusing.Profiles = nil
	for _, profile := range set.Profiles {
		guarded := *profile
		guarded.Policies = slices.Concat(guard, profile.Policies)
		refusing.Profiles = append(refusing.Profiles, &guarded)
	}
	return &refusing
}

// mustLink is for bundles that differ from ones that have linked only in their rules' programs.
func mustLink(bundles []*Bundle, profiles []ProfileSettings) *Set {
	set, err := linkOverlaid(bundles, profiles)
	if err != nil {
		panic(fmt.Sprintf("link a rule that always fails: %v", err))
	}
	return set
}
