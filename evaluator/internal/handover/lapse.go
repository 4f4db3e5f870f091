package handover

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// version is what the sources gave at one time.
type version struct {
	*link.Set
	sources []link.Outline
}

// lapses reports whether a filter of old has vanished from next, or has lost a file, a setting or data that it read.
// An edit to something that stays is no lapse, and neither is a new setting that switches the filter off.
func lapses(name string, old, next version) bool {
	if old.behaviour(name) == next.behaviour(name) {
		return lostOwners(name, old, next)
	}
	sets := func(key string) func(link.Outline) bool {
		return func(o link.Outline) bool { return slices.Contains(filterSettings(o.Settings[name]), key) }
	}
	if mode := next.strongest(sets("mode")).Settings[name].Mode; mode != "" && mode != policy.Enforce {
		return withdrawn(old, next, sets("mode"))
	}
	defines := func(o link.Outline) bool { return o.Policies[name] != nil }
	if withdrawn(old, next, defines) || lostCode(name, old.strongest(defines), next.strongest(defines)) {
		return true
	}
	for _, source := range old.sources {
		for _, key := range filterSettings(source.Settings[name]) {
			if withdrawn(old, next, sets(key)) {
				return true
			}
		}
	}
	return lostData(name, old, next, servesFilter) || lostOwners(name, old, next)
}

// withdrawn reports whether no source gives something any more, or only one whose own had been replaced.
func withdrawn(old, next version, gives func(link.Outline) bool) bool {
	if !slices.ContainsFunc(next.sources, gives) {
		return slices.ContainsFunc(old.sources, gives)
	}
	now := next.strongest(gives).Source
	gaveBefore := slices.ContainsFunc(old.sources, func(o link.Outline) bool { return o.Source == now && gives(o) })
	return gaveBefore && now != old.strongest(gives).Source
}

// lostCode reports whether a policy has lost a rule, or a file of its package or of a library.
func lostCode(name string, was, now link.Outline) bool {
	for kind := range policy.Kinds {
		if link.Guards(kind) && was.Policies[name].Rules[kind] != nil && now.Policies[name].Rules[kind] == nil {
			return true
		}
	}
	return was.Source == now.Source && lacksAny(now.RegoFiles, codeFiles(name, was))
}

// codeFiles names the Rego files of a source that may have a part in one of its policies.
func codeFiles(name string, source link.Outline) []string {
	if source.Policies[name].Language != "rego" {
		return nil
	}
	files := slices.Clone(source.RegoFiles)
	for other, p := range source.Policies {
		files = slices.DeleteFunc(files, func(file string) bool { return other != name && file == p.Pos.File })
	}
	return files
}

// lostData reports whether the new version of a policy reads data that has gone in whole or in part,
// or that has yet to come. So a key and its reader can be renamed in either order.
func lostData(name string, old, next version, kinds func(policy.Kind) bool) bool {
	readBefore := old.dataRead(name, kinds)
	for _, path := range next.dataRead(name, kinds) {
		isThis := func(other facts.Path) bool { return slices.Equal(other, path) }
		if !next.defines(path) && (old.defines(path) || !slices.ContainsFunc(readBefore, isThis)) {
			return true
		}
		for key := range old.Data.Root {
			if len(path) > 0 && path[0].Name != key {
				continue
			}
			gives := func(o link.Outline) bool { _, defined := o.Data[key]; return defined }
			was, now := old.strongest(gives), next.strongest(gives)
			if withdrawn(old, next, gives) || was.Source == now.Source && lacksAny(now.DataFiles, was.DataFiles) {
				return true
			}
		}
	}
	return false
}

// lostOwners reports whether a kind of object is no longer fed, and a policy may have read those as pods' owners.
func lostOwners(name string, old, next version) bool {
	if !old.readsFedOwners(name) {
		return false
	}
	for _, was := range old.Feeds {
		sameKind := func(now feed.Feed) bool { return now.Objects != nil && now.Objects.Kind == was.Objects.Kind }
		if was.Objects != nil && !slices.ContainsFunc(slices.Collect(maps.Values(next.Feeds)), sameKind) {
			return true
		}
	}
	return false
}

// readsFedOwners reports whether a filter reads the owners of a pod, which may come from any feed of objects.
func (v version) readsFedOwners(name string) bool {
	owners := facts.Step{Name: "owners"}
	reads := func(rule *link.Rule) bool {
		return rule != nil && (rule.Pod.Reaches(facts.Path{owners}) || rule.Pair.Reaches(facts.Path{{Name: "victim"}, owners}) ||
			rule.Node.Reaches(facts.Path{{Name: "neighbors"}, {}, owners}))
	}
	return slices.ContainsFunc(v.Profiles, func(profile *link.Profile) bool {
		rules := filterRules(find(profile, name))
		return slices.ContainsFunc(rules[:], reads)
	})
}

func lacksAny(have, want []string) bool {
	return slices.ContainsFunc(want, func(name string) bool { return !slices.Contains(have, name) })
}

// filterSettings names the settings and params that are set, but for those that cannot change what a filter refuses.
func filterSettings(s policy.Settings) (keys []string) {
	for name := range s.Params {
		keys = append(keys, "params."+name)
	}
	s.Weight, s.Normalize, s.Order, s.Move, s.Params = nil, "", nil, nil, nil
	var set map[string]any
	text, _ := json.Marshal(s) // what is left always encodes
	_ = json.Unmarshal(text, &set)
	return slices.AppendSeq(keys, maps.Keys(set))
}

// strongest returns the last source that passes a test, or an empty one.
func (v version) strongest(test func(link.Outline) bool) link.Outline {
	for _, source := range slices.Backward(v.sources) {
		if test(source) {
			return source
		}
	}
	return link.Outline{}
}

// behaviour is equal for versions in which a policy filters with the same code, params and data, and evicts alike.
func (v version) behaviour(name string) string {
	var text []byte
	for _, profile := range v.Profiles {
		if p := find(profile, name); isFilter(p) {
			text = fmt.Append(text, profile.Name, p.Preempts())
			for _, rule := range filterRules(p) {
				if rule != nil {
					text = append(text, rule.ID[:]...)
				}
			}
		}
	}
	return string(text)
}

// filter names a policy by all that lapses and movesBySlip can find it to have lost. Code and values are left out, as
// an edit to them is no lapse, and so is what the shipped policies consist of, which only a release changes.
func (v version) filter(p *link.Policy) Filter {
	var parts []string
	has := func(part ...any) { parts = append(parts, fmt.Sprintln(part...)) }
	defines := func(o link.Outline) bool { return o.Policies[p.Name] != nil }
	for _, source := range v.sources {
		if defines(source) {
			has("definition", source.Source == link.Builtin().Name)
		}
		if source.Settings[p.Name].Move != nil {
			has("setting", "move")
		}
		for _, key := range filterSettings(source.Settings[p.Name]) {
			has("setting", key)
		}
	}
	if p.Source != link.Builtin().Name {
		for kind, rule := range p.Compiled.Rules {
			if rule != nil && link.Guards(policy.Kind(kind)) {
				has("rule", policy.Kind(kind))
			}
		}
		for _, file := range codeFiles(p.Name, v.strongest(defines)) {
			if file != p.Compiled.Pos.File {
				has("file", file)
			}
		}
	}
	for _, path := range v.dataRead(p.Name, servesMoves) {
		has("path", path, v.defines(path))
		for _, source := range v.sources {
			for key := range source.Data {
				if len(path) == 0 || path[0].Name == key {
					has("data", key, source.DataFiles)
				}
			}
		}
	}
	for _, f := range v.Feeds {
		if f.Objects != nil && v.readsFedOwners(p.Name) {
			has("owners", f.Objects.Kind)
		}
	}
	slices.Sort(parts)
	sum := sha256.Sum256(fmt.Append(nil, parts))
	return Filter{Policy: p.Name, Source: p.Source, Version: hex.EncodeToString(sum[:8])}
}

// watched lists the policies that are a filter in some profile, or that ask for moves in next.
func (v version) watched(next version) []*link.Policy {
	if v.Set == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(v.Profiles[0].Policies), func(p *link.Policy) bool {
		return v.behaviour(p.Name) == "" && next.moving(p.Name) == ""
	})
}

// dataRead lists the paths into data that some kinds of a policy's rules read.
func (v version) dataRead(name string, kinds func(policy.Kind) bool) (paths []facts.Path) {
	for kind, rule := range find(v.Profiles[0], name).Compiled.Rules {
		if rule != nil && kinds(policy.Kind(kind)) {
			paths = append(paths, link.DataPaths(rule)...)
		}
	}
	return paths
}

// defines reports whether there is data at a path of constant keys. A feed may come to have any entry.
func (v version) defines(path facts.Path) bool {
	var value any = v.Data.Root
	for _, step := range path {
		entries, _ := value.(map[string]any)
		if value = entries[step.Name]; value == nil {
			return v.isFed(path[0].Name)
		}
	}
	return true
}

func (v version) isFed(key string) bool {
	_, fed := v.Feeds[key]
	return fed
}

func find(profile *link.Profile, name string) *link.Policy {
	if i := slices.IndexFunc(profile.Policies, func(p *link.Policy) bool { return p.Name == name }); i >= 0 {
		return profile.Policies[i]
	}
	return nil
}

func isFilter(p *link.Policy) bool {
	guards := func(rule *link.Rule) bool { return rule != nil && link.Guards(rule.Kind) }
	return p != nil && p.Mode == policy.Enforce && slices.ContainsFunc(p.Rules[:], guards)
}

func servesFilter(kind policy.Kind) bool { return link.Guards(kind) || kind.Role() == policy.Supports }

// filterRules returns a policy's rules that refuse, and those that they depend on.
func filterRules(p *link.Policy) (rules [policy.Kinds]*link.Rule) {
	for kind := range policy.Kinds {
		if servesFilter(kind) {
			rules[kind] = p.Rules[kind]
		}
	}
	return rules
}
