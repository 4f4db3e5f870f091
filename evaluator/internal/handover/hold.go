package handover

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// WithheldData is the data that a source would give if it were not broken.
type WithheldData struct {
	Source     string
	Keys       []string // top-level
	Unreadable bool     // a data file cannot be read, so it may define any key
}

// Blocked is a policy that fails, because it reads a key that a broken source withholds.
type Blocked struct {
	Policy       string
	Source       string // of the policy
	BrokenSource string
	Reason       string
}

// holdBack puts a filter that fails on every node first, for each reason why no pod may be placed.
// No file can give a policy these names, and they tell the reader of a pod's message where to look.
func holdBack(set *link.Set, unmet []string, terms Terms) *link.Set {
	hold := func(name, reason string) {
		set = derive(set, name+reason)
		guard := link.FailingPolicy(name, reason)
		for _, profile := range set.Profiles {
			profile.Policies = slices.Insert(profile.Policies, 0, guard)
		}
	}
	if len(unmet) > 0 {
		hold("--require", strings.Join(unmet, "; "))
	}
	if terms.Missing != "" {
		hold("--policy-grace", terms.Missing)
	}
	for _, source := range slices.Backward(terms.Awaited) {
		hold(source, "it has been broken since the scheduler started, and has no usable last good copy")
	}
	return set
}

// blockReaders makes each enforced rule fail that reads an undefined key which a broken source may define, if it could
// then pass every node or give up every running pod.
func (h *Handover) blockReaders(set *link.Set, withheld []WithheldData) (*link.Set, []Blocked) {
	var blocked []Blocked
	for _, p := range h.present.Profiles[0].Policies {
		for kind, rule := range p.Compiled.Rules {
			if rule == nil || !h.present.mustFailSafe(p.Name, policy.Kind(kind)) {
				continue
			}
			broken, reason := h.withheldFrom(p.Name, rule, withheld)
			if broken == "" {
				continue
			}
			if why := (Blocked{p.Name, p.Source, broken, reason}); !slices.Contains(blocked, why) {
				blocked = append(blocked, why)
			}
			set = derive(set, fmt.Sprint(p.Name, kind, reason))
			for _, profile := range set.Profiles {
				if one := find(profile, p.Name); one.Mode == policy.Enforce && one.Rules[kind] != nil {
					failing := *one
					failing.Rules[kind] = one.Rules[kind].Failing(reason)
					profile.Policies[slices.Index(profile.Policies, one)] = &failing
				}
			}
		}
	}
	return set, blocked
}

// mustFailSafe reports whether a policy's rule of some kind has a part, in some profile, in refusing a node or in
// taking a running pod off one.
func (v version) mustFailSafe(name string, kind policy.Kind) bool {
	matters := func(rule *link.Rule) bool {
		return rule != nil && (link.Guards(rule.Kind) || rule.Kind.Role() == policy.Offers || rule.Kind.Role() == policy.Moves)
	}
	return slices.ContainsFunc(v.Profiles, func(profile *link.Profile) bool {
		p := find(profile, name)
		return p.Mode == policy.Enforce &&
			(matters(p.Rules[kind]) || kind.Role() == policy.Supports && slices.ContainsFunc(p.Rules[:], matters))
	})
}

// withheldFrom finds a broken source that may define a key which a rule reads, and which no version of it has.
func (h *Handover) withheldFrom(name string, rule *policy.Rule, withheld []WithheldData) (source, reason string) {
	lacks := func(key string) bool {
		path := facts.Path{{Name: key}}
		hasOld := func(k keptFilter) bool { return k.Policy == name && k.reads(path) }
		_, defined := h.present.Data.Root[key]
		return !defined && !slices.ContainsFunc(h.kept, hasOld)
	}
	const unreadable = "it reads %s, which may be in a data file of %s that cannot be read"
	for _, path := range link.DataPaths(rule) {
		for _, w := range withheld {
			for _, key := range w.Keys {
				if (len(path) == 0 || path[0].Name == key) && lacks(key) {
					return w.Source, fmt.Sprintf("it reads data.%s, which is in %s, and that is broken", key, w.Source)
				}
			}
			switch {
			case w.Unreadable && len(path) == 0:
				return w.Source, fmt.Sprintf(unreadable, "data", w.Source)
			case w.Unreadable && lacks(path[0].Name):
				return w.Source, fmt.Sprintf(unreadable, "data."+path[0].Name, w.Source)
			}
		}
	}
	return "", ""
}

// reads reports whether the old filter has data at a path, and reads its top-level key.
func (k keptFilter) reads(path facts.Path) bool {
	return k.from.defines(path) && slices.ContainsFunc(k.from.dataRead(k.Policy, servesFilter), func(read facts.Path) bool {
		return len(read) == 0 || read[0].Name == path[0].Name
	})
}

// unmet describes each required policy that is not enforced, and each required path that data lacks.
// A kept filter stands in for its policy, and for the data that it reads.
func (h *Handover) unmet(required []string) (problems []string) {
	for _, name := range required {
		problem := h.whyNotEnforced(name)
		if dotted, isData := strings.CutPrefix(name, "data."); isData {
			problem = h.whyUndefined(dotted)
		}
		if problem != "" {
			problems = append(problems, problem)
		}
	}
	return problems
}

func (h *Handover) whyUndefined(dotted string) string {
	var path facts.Path
	for name := range strings.SplitSeq(dotted, ".") {
		path = append(path, facts.Step{Name: name})
	}
	root := h.present.Data.Root
	switch key := path[0].Name; {
	case root[dotted] != nil: // a key may have dots of its own
		return ""
	case h.present.isFed(key):
		return fmt.Sprintf("data.%s is a feed, whose entries cannot be required; require data.%[1]s", key)
	case h.present.defines(path), slices.ContainsFunc(h.kept, func(k keptFilter) bool { return k.reads(path) }):
		return ""
	}
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(root)), func(key string) bool { return key == dotted })
	return "no source defines data." + dotted + policy.Suggest(dotted, others)
}

// whyNotEnforced is satisfied by any one profile, since a policy may serve only some of them.
func (h *Handover) whyNotEnforced(name string) (why string) {
	if slices.ContainsFunc(h.kept, func(k keptFilter) bool { return k.Policy == name }) {
		return ""
	}
	for _, profile := range h.present.Profiles {
		p := find(profile, name)
		if p == nil {
			var known []string
			for _, other := range profile.Policies {
				known = append(known, other.Name)
			}
			return "no source defines policy " + name + policy.Suggest(name, known)
		}
		filters := p.Compiled.Rules[policy.Deny] != nil || p.Compiled.Rules[policy.NodeNames] != nil
		switch {
		case p.Mode != policy.Enforce:
			why = "its mode is " + string(p.Mode)
		case p.Percent != nil && *p.Percent == 0:
			why = "its percent is 0"
		case filters && !p.Filter:
			why = "its filter is turned off"
		case !filters && p.Compiled.Rules[policy.Score] != nil && p.Weight == 0:
			why = "its weight is 0"
		default:
			return ""
		}
	}
	return fmt.Sprintf("policy %s is not enforced: %s", name, why)
}
