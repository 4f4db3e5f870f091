package link

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// A part is something that a source once gave, and that a Handover can keep in force.
type part interface {
	name() string
	describe(next *Set) Lingering
	missingFrom(next *Set) bool
	// overlay returns the bundle that puts the part back, over sources whose data is root.
	overlay(root map[string]any) *Bundle
}

// A dependency is a part that matters only while some filter needs it: a setting, or data.
type dependency interface {
	part
	neededBy(filterSet) bool
	// neededByLingering is for filters that linger themselves, and so keep all that they had.
	neededByLingering(filterSet) bool
}

// partsOf lists what the filters in force took from linked, and next may lack.
func partsOf(linked, inForce, next *Set) []part {
	var parts []part
	filters := inForce.filters()
	for name := range filters {
		if p := linked.definition(name); p != nil {
			parts = append(parts, &filterPart{provider: providerOf(linked, definesPolicy(name)), policy: p})
		}
	}
	parts = append(parts, settingParts(linked)...)
	parts = append(parts, dataParts(linked, inForce, filters)...)
	parts = append(parts, dataParts(linked, inForce, next.filters())...)
	return append(parts, dataFileParts(linked, next)...)
}

// provider is the source that a part came from.
type provider struct {
	bundle   *Bundle            // nil if no source gave it
	shadowed []string           // the earlier sources that gave it too
	gives    func(*Bundle) bool // tests whether a source gives it
}

func providerOf(set *Set, gives func(*Bundle) bool) provider {
	p := provider{gives: gives}
	for _, b := range slices.Backward(set.bundles) {
		switch {
		case !gives(b):
		case p.bundle == nil:
			p.bundle = b
		case b.name != p.bundle.name:
			p.shadowed = append(p.shadowed, b.name)
		}
	}
	return p
}

func (p provider) source() string {
	if p.bundle == nil {
		return ""
	}
	return p.bundle.name
}

// withdrawnFrom reports whether no source gives the part any more, or only one that it replaced.
func (p provider) withdrawnFrom(next *Set) bool {
	now := providerOf(next, p.gives)
	return now.bundle == nil || slices.Contains(p.shadowed, now.bundle.name)
}

// lostFiles returns the files of old that are absent or empty in the same source's new bundle.
func lostFiles(old *Bundle, next *Set, wanted role) []policy.File {
	i := slices.IndexFunc(next.bundles, func(b *Bundle) bool { return b.name == old.name })
	if i < 0 || next.bundles[i] == old {
		return nil
	}
	present := map[string]bool{}
	for _, file := range next.bundles[i].files {
		present[file.Name] = !isBlank(file)
	}
	var lost []policy.File
	for _, file := range old.files {
		if roleOf(file.Name) == wanted && !isBlank(file) && !present[file.Name] {
			lost = append(lost, file)
		}
	}
	return lost
}

func isBlank(file policy.File) bool { return len(bytes.TrimSpace(file.Text)) == 0 }

// filterPart is a whole policy that has a filter.
type filterPart struct {
	provider
	policy *policy.Policy
}

func definesPolicy(name string) func(*Bundle) bool {
	return func(b *Bundle) bool {
		return slices.ContainsFunc(b.policies, func(p *policy.Policy) bool { return p.Name == name })
	}
}

func (f *filterPart) name() string { return "policy " + f.policy.Name }

func (f *filterPart) describe(next *Set) Lingering {
	return Lingering{Name: f.name(), Source: f.source(), AwaitsData: !f.vanishedFrom(next)}
}

func (f *filterPart) missingFrom(next *Set) bool { return f.vanishedFrom(next) || f.awaitsData(next) }

func (f *filterPart) vanishedFrom(next *Set) bool {
	if f.withdrawnFrom(next) {
		return true
	}
	successor := next.definition(f.policy.Name)
	for _, kind := range refusingKinds {
		if f.policy.Rules[kind] != nil && successor.Rules[kind] == nil {
			return true
		}
	}
	// A package can be spread over several files, and can use libraries.
	return !sameFilter(f.policy, successor) && slices.ContainsFunc(lostFiles(f.bundle, next, regoFile), f.mayUse)
}

// mayUse reports whether a Rego file is neither a test nor the file of another policy.
func (f *filterPart) mayUse(file policy.File) bool {
	ofAnother := func(p *policy.Policy) bool { return p != f.policy && p.Pos.File == file.Name }
	isTest := strings.HasSuffix(strings.ToLower(file.Name), "_test.rego")
	return f.policy.Language == "rego" && !isTest && !slices.ContainsFunc(f.bundle.policies, ofAnother)
}

// awaitsData reports whether the filter's new version has begun to read data that does not exist.
// That is the first half of renaming a key together with its reader.
func (f *filterPart) awaitsData(next *Set) bool {
	before := dataPaths(f.policy)
	for _, read := range dataPaths(next.definition(f.policy.Name)) {
		if !next.defines(read) && !slices.ContainsFunc(before, func(old facts.Path) bool { return slices.Equal(old, read) }) {
			return true
		}
	}
	return false
}

func (f *filterPart) overlay(map[string]any) *Bundle {
	b := newOverlay(f.source(), f.name(), f.bundle.content)
	b.files = f.bundle.files
	b.policies = []*policy.Policy{f.policy}
	return b
}

// settingPart is one setting, or one param, that a settings file gives a policy.
type settingPart struct {
	provider
	key      string   // such as "mode" or "params.pools"
	override override // with that key alone
}

func settingParts(set *Set) []part {
	var parts []part // a later part replaces an earlier one of the same name, as settings do
	for _, b := range set.bundles {
		for _, o := range b.overrides {
			for key, one := range splitSettings(o.settings) {
				p := &settingPart{provider: providerOf(set, setsKey(o.policy, key)), key: key, override: o}
				p.override.settings = one
				parts = append(parts, p)
			}
		}
	}
	return parts
}

func setsKey(policyName, key string) func(*Bundle) bool {
	return func(b *Bundle) bool {
		return slices.ContainsFunc(b.overrides, func(o override) bool {
			if o.policy != policyName {
				return false
			}
			_, sets := splitSettings(o.settings)[key]
			return sets
		})
	}
}

// splitSettings returns each setting that is set, on its own.
func splitSettings(s policy.Settings) map[string]policy.Settings {
	split := map[string]policy.Settings{}
	add := func(key string, isSet bool, one policy.Settings) {
		if isSet {
			split[key] = one
		}
	}
	add("weight", s.Weight != nil, policy.Settings{Weight: s.Weight})
	add("normalize", s.Normalize != "", policy.Settings{Normalize: s.Normalize})
	add("order", s.Order != nil, policy.Settings{Order: s.Order})
	add("mode", s.Mode != "", policy.Settings{Mode: s.Mode})
	add("filter", s.Filter != nil, policy.Settings{Filter: s.Filter})
	add("profiles", s.Profiles != nil, policy.Settings{Profiles: s.Profiles})
	for name, value := range s.Params {
		split["params."+name] = policy.Settings{Params: map[string]any{name: value}}
	}
	return split
}

func (s *settingPart) name() string { return "setting " + s.override.policy + "." + s.key }

func (s *settingPart) describe(*Set) Lingering { return Lingering{Name: s.name(), Source: s.source()} }

func (s *settingPart) missingFrom(next *Set) bool { return s.withdrawnFrom(next) }

// neededBy leaves out what only scores depend on, and a setting that turned the filter off.
func (s *settingPart) neededBy(filters filterSet) bool {
	p := filters[s.override.policy]
	if p == nil {
		return false
	}
	if param, isParam := strings.CutPrefix(s.key, "params."); isParam {
		return filterReadsParam(p, param)
	}
	one := s.override.settings
	return one.Mode == policy.Enforce || one.Filter != nil && *one.Filter || len(one.Profiles) > 0
}

func (s *settingPart) neededByLingering(filters filterSet) bool {
	return filters[s.override.policy] != nil
}

func (s *settingPart) overlay(map[string]any) *Bundle {
	b := newOverlay(s.source(), s.name(), s.bundle.content)
	b.overrides = []override{s.override}
	return b
}

// dataPart is the value at a path that a filter reads.
type dataPart struct {
	provider // of its top-level key
	path     facts.Path
	value    any
	feed     *feed.Feed // set in place of value if the path is a feed's key
}

// dataParts returns the values and the feeds in force that the filters read.
func dataParts(linked, inForce *Set, filters filterSet) []part {
	root := inForce.Data.Root
	var paths []facts.Path
	for _, p := range filters {
		for _, read := range dataPaths(p) {
			if len(read) > 0 {
				paths = append(paths, read)
				continue
			}
			for key := range root {
				paths = append(paths, facts.Path{{Name: key}})
			}
		}
	}
	var parts []part
	for _, read := range paths {
		from := providerOf(linked, definesKey(read[0].Name))
		if inForce.isFed(read) {
			parts = append(parts, &dataPart{provider: from, path: read[:1], feed: new(inForce.Feeds[read[0].Name])})
		} else if value, defined := valueAt(root, read); defined {
			parts = append(parts, &dataPart{provider: from, path: read, value: value})
		}
	}
	return parts
}

func definesKey(key string) func(*Bundle) bool {
	return func(b *Bundle) bool {
		_, defined := b.data.root[key]
		return defined
	}
}

func (d *dataPart) name() string { return dataName(d.path) }

func (d *dataPart) describe(*Set) Lingering { return Lingering{Name: d.name(), Source: d.source()} }

func (d *dataPart) missingFrom(next *Set) bool {
	return !next.defines(d.path) || d.withdrawnFrom(next)
}

func (d *dataPart) neededBy(filters filterSet) bool { return filters.readData(d.path) }

func (d *dataPart) neededByLingering(filters filterSet) bool { return d.neededBy(filters) }

func (d *dataPart) overlay(root map[string]any) *Bundle {
	if d.feed != nil {
		b := newOverlay(d.source(), d.name(), d.feed.Objects, d.feed.Prometheus)
		b.data.addFeed(*d.feed)
		return b
	}
	b := newOverlay(d.source(), d.name(), digestOfText(string(facts.AppendWhole(nil, facts.Free(d.value)))))
	key := d.path[0].Name
	b.data.root[key] = withValue(root[key], d.path[1:], d.value)
	return b
}

// withValue returns a copy of tree that has value at path.
func withValue(tree any, path facts.Path, value any) any {
	if len(path) == 0 {
		return value
	}
	entries, _ := tree.(map[string]any)
	result := map[string]any{}
	maps.Copy(result, entries)
	result[path[0].Name] = withValue(entries[path[0].Name], path[1:], value)
	return result
}

// dataFilePart is what one data file added to a top-level key that other files of its source share.
type dataFilePart struct {
	bundle *Bundle
	file   string
	key    string
	value  any
}

func dataFileParts(linked, next *Set) []part {
	var parts []part
	for _, b := range linked.bundles {
		for _, file := range lostFiles(b, next, dataFile) {
			alone := &Bundle{data: newData()}
			_ = alone.addData(file, path.Dir(strings.TrimPrefix(file.Name, path.Clean(b.name)+"/"))) // it loaded before
			for key, value := range alone.data.root {
				parts = append(parts, &dataFilePart{bundle: b, file: file.Name, key: key, value: value})
			}
		}
	}
	return parts
}

func (d *dataFilePart) name() string { return dataName(facts.Path{{Name: d.key}}) + " of " + d.file }

func (d *dataFilePart) describe(*Set) Lingering {
	return Lingering{Name: d.name(), Source: d.bundle.name}
}

func (d *dataFilePart) missingFrom(next *Set) bool {
	now := providerOf(next, definesKey(d.key))
	isThis := func(file policy.File) bool { return file.Name == d.file }
	stillLost := slices.ContainsFunc(lostFiles(d.bundle, next, dataFile), isThis)
	isFed := next.isFed(facts.Path{{Name: d.key}})
	return stillLost && !isFed && now.source() == d.bundle.name && lacksEntries(next.Data.Root[d.key], d.value)
}

func (d *dataFilePart) neededBy(filters filterSet) bool {
	return filters.readData(facts.Path{{Name: d.key}})
}

func (d *dataFilePart) neededByLingering(filters filterSet) bool { return d.neededBy(filters) }

func (d *dataFilePart) overlay(root map[string]any) *Bundle {
	b := newOverlay(d.bundle.name, d.name(), d.bundle.content)
	b.data.root[d.key] = withEntries(root[d.key], d.value)
	return b
}

// lacksEntries reports whether old has a map entry, at any depth, that tree has not.
func lacksEntries(tree, old any) bool {
	entries, isMap := tree.(map[string]any)
	oldEntries, _ := old.(map[string]any)
	for key, value := range oldEntries {
		current, present := entries[key]
		if isMap && (!present || lacksEntries(current, value)) {
			return true
		}
	}
	return false
}

// withEntries returns tree with the entries of old that it lacks. It changes neither.
func withEntries(tree, old any) any {
	entries, isMap := tree.(map[string]any)
	oldEntries, wasMap := old.(map[string]any)
	if !isMap || !wasMap {
		return tree
	}
	result := maps.Clone(oldEntries)
	for key, value := range entries {
		result[key] = withEntries(value, oldEntries[key])
	}
	return result
}
