package link

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// ProfileSettings is a scheduler name with the settings that its configuration gives, by policy name.
type ProfileSettings struct {
	Name     string
	Settings map[string]policy.Settings
	// Preemption and the time-outs default to kube-scheduler's values.
	Preemption     *Preemption   `json:",omitempty"`
	DeviceTimeout  time.Duration `json:",omitempty"`
	BindingTimeout time.Duration `json:",omitempty"`
	// OthersUnknown tells that the scheduler may have profiles that are not being linked.
	OthersUnknown bool `json:"-"`
}

// Preemption says how widely to search for victims: until the larger of these
// numbers of nodes would do, one of them without exceeding a disruption budget.
type Preemption struct {
	Disabled            bool
	MinCandidatePercent int // of the nodes where eviction could help
	MinCandidates       int
}

// SourceError blames one source for a set that cannot be put together.
type SourceError struct {
	Source string
	Err    error
}

func (e *SourceError) Error() string { return e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

// Set is everything that is in force at one revision. It is read-only.
type Set struct {
	Revision string
	// Structure is equal for sets that differ in their data alone.
	Structure digest
	Profiles  []*Profile // at least one
	Data      *policy.Data
	Feeds     map[string]feed.Feed // by key
	Warnings  []Warning            // sorted by place
	HasKept   bool                 // some policy is kept
	// ExampleNodes are those of data.example_nodes.
	ExampleNodes []*corev1.Node

	bundles []*Bundle // what it was linked from
}

// Profile holds the policies as one scheduler name has them.
type Profile struct {
	Name           string
	Policies       []*Policy // by order, then name; disabled ones too, and twice those with a percent
	Preemption     Preemption
	DeviceTimeout  time.Duration // bounds one decision's search for devices
	BindingTimeout time.Duration // bounds the wait for devices' binding conditions
}

// Policy is a compiled policy with its effective settings.
type Policy struct {
	Compiled  *policy.Policy
	Name      string
	Source    string
	Weight    int64
	Normalize policy.Normalize
	Order     int64
	Mode      policy.Mode // Disabled also where the policy does not serve the profile
	Filter    bool
	Preempt   *bool // nil if no settings say
	Move      bool  // its deny also holds for running pods
	Params    map[string]any
	Rules     [policy.Kinds]*Rule // nil also where the settings turn a rule off
	// Stock tells that autoscalers apply its filter too.
	Stock bool
	// Transient tells that its refusals end by themselves, sooner than a node could be bought.
	Transient bool
	// Kept marks an old version that runs beside the present policies for a grace period.
	Kept bool

	// Scope follows from the two settings below it. It is nil if they leave out no pod.
	Scope             *Scope
	NamespaceSelector *metav1.LabelSelector
	Percent           *int64
	scopedApplies     *policy.Rule // Rules[policy.Applies] before it was linked, if there is a scope
	remainder         bool         // it audits the workloads that its namesake is not enforced for

	bundle *Bundle
}

// Preempts reports whether pods may be evicted to lift the policy's refusals.
func (p *Policy) Preempts() bool { return p.Preempt != nil && *p.Preempt }

// MovesBy reports whether one of the policy's rules, which may be nil, can ask for a move.
func (p *Policy) MovesBy(rule *Rule) bool {
	return rule != nil && (rule.Kind.Role() == policy.Moves || rule.Kind == policy.Deny && p.Move)
}

// KeptNotice stands before a kept policy's name in the message of a pod that waits for it to go.
const KeptNotice = "while the grace period keeps the old rules of policy "

// PlainData returns the data for plain evaluation of a rule. That is all of the set's, whatever the rule is known
// to read, unless some policy is kept: then there are several versions of the data, and each rule needs its own.
func (s *Set) PlainData(rule *Rule) *policy.Data {
	if s.HasKept {
		return rule.Values
	}
	return s.Data
}

// Clone returns a copy whose profiles and their lists of policies may be changed. The policies themselves are shared.
func (s *Set) Clone() *Set {
	next := *s
	next.Profiles = nil
	for _, profile := range s.Profiles {
		copied := *profile
		copied.Policies = slices.Clone(profile.Policies)
		next.Profiles = append(next.Profiles, &copied)
	}
	return &next
}

// Profile returns the profile called name, or else the first.
func (s *Set) Profile(name string) *Profile {
	return s.Profiles[max(0, slices.IndexFunc(s.Profiles, func(p *Profile) bool { return p.Name == name }))]
}

// definition is a policy and the index of the bundle that it comes from.
type definition struct {
	*policy.Policy
	layer int
	// replaced is the policy of the same name in an earlier bundle, or nil.
	replaced *definition
}

// preempt is the policy's own setting, or else that of the policy that it replaces. It is nil if none says.
func (d definition) preempt() *bool {
	if d.Settings.Preempt != nil || d.replaced == nil {
		return d.Settings.Preempt
	}
	return d.replaced.preempt()
}

type linker struct {
	bundles     []*Bundle
	definitions map[string]definition
	overrides   []override
	data        dataDigests
	profiles    []string // empty if the scheduler's are not known
	mayHaveMore bool     // the scheduler may have other profiles
	warnings    []Warning
}

// Link layers bundles, later over earlier. Errors are a *SourceError.
func Link(bundles []*Bundle, profiles []ProfileSettings) (*Set, error) {
	l := &linker{bundles: bundles, definitions: map[string]definition{}, data: newDataDigests()}
	revision, structure := sha256.New(), sha256.New()
	for layer, b := range bundles {
		for _, p := range b.policies {
			d := definition{Policy: p, layer: layer}
			if earlier, exists := l.definitions[p.Name]; exists {
				d.replaced = &earlier
			}
			l.definitions[p.Name] = d
		}
		for _, o := range b.overrides {
			o.layer = layer
			l.overrides = append(l.overrides, o)
		}
		maps.Copy(l.data.root, b.data.root)
		layerFeeds(l.data.feeds, b.data)
		revision.Write(b.content[:])
	}
	if err := l.checkDataRoots(); err != nil {
		return nil, err
	}
	for _, given := range profiles {
		if given.Name != "" {
			l.profiles = append(l.profiles, given.Name)
		}
		l.mayHaveMore = l.mayHaveMore || given.OthersUnknown
	}
	if len(profiles) == 0 {
		profiles = []ProfileSettings{{}}
	}
	set := &Set{Data: l.data.linked, Feeds: l.data.feeds, bundles: slices.Clone(bundles)}
	for _, given := range profiles {
		profile, err := l.profile(given)
		if err != nil {
			return nil, err
		}
		set.Profiles = append(set.Profiles, profile)
		l.lint(profile)
		l.limitScopes(profile)
		if l.departsFromSources(given) {
			_ = json.NewEncoder(revision).Encode(given) // a hash accepts every write
		}
		for _, p := range profile.Policies {
			_, _ = fmt.Fprintln(structure, given.Name, p.Name, p.Order, p.Mode, p.Filter, p.Preempts(), p.Params)
			_, _ = fmt.Fprintln(structure, p.Stock, p.Transient)
			for _, rule := range p.written().Rules {
				if rule != nil {
					_, _ = fmt.Fprintln(structure, rule.Identity)
				}
			}
		}
	}
	set.Revision = hex.EncodeToString(revision.Sum(nil)[:6])
	set.Structure = digest(structure.Sum(nil))
	set.ExampleNodes = l.exampleNodes()
	set.Warnings = l.sortedWarnings()
	return set, nil
}

// departsFromSources reports whether a profile changes what the sources alone give, and so belongs in the revision.
// Its name does that if some policy does not serve it.
func (l *linker) departsFromSources(given ProfileSettings) bool {
	name := given.Name
	leftOut := func(s policy.Settings) bool {
		return name != "" && s.Profiles != nil && !slices.Contains(s.Profiles, name)
	}
	for _, d := range l.definitions {
		if leftOut(d.Settings) {
			return true
		}
	}
	if len(given.Settings) > 0 || slices.ContainsFunc(l.overrides, func(o override) bool { return leftOut(o.settings) }) {
		return true
	}
	given.Name, given.Settings, given.OthersUnknown = "", nil, false
	return !reflect.ValueOf(given).IsZero()
}

func (l *linker) blame(layer int, err error) error {
	return &SourceError{Source: l.bundles[layer].name, Err: err}
}

// checkDataRoots refuses data that would share its name with a Rego package.
func (l *linker) checkDataRoots() error {
	for codeLayer, code := range l.bundles {
		if code.rego == nil {
			continue
		}
		for dataLayer, b := range l.bundles {
			for _, root := range code.rego.DataRoots {
				if from, clash := b.data.origins[root]; clash {
					return l.blame(max(codeLayer, dataLayer), from.pos().Errorf("data.%s is also the name of Rego packages in %s; rename one of them", root, code.name))
				}
			}
		}
	}
	return nil
}

func (l *linker) profile(given ProfileSettings) (*Profile, error) {
	overrides, err := l.overridesFor(given)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(l.definitions))
	profile := &Profile{
		Name: given.Name, DeviceTimeout: cmp.Or(given.DeviceTimeout, 10*time.Second),
		BindingTimeout: cmp.Or(given.BindingTimeout, 10*time.Minute),
		Preemption:     *cmp.Or(given.Preemption, &Preemption{MinCandidatePercent: 10, MinCandidates: 100}),
	}
	for _, name := range names {
		p, err := l.policy(l.definitions[name], given.Name, overrides)
		if err != nil {
			return nil, err
		}
		profile.Policies = append(profile.Policies, p)
	}
	slices.SortStableFunc(profile.Policies, func(a, b *Policy) int { return cmp.Compare(a.Order, b.Order) })
	return profile, nil
}

func (l *linker) policy(d definition, profile string, overrides []override) (*Policy, error) {
	settings, err := l.settingsOf(d, overrides)
	if err != nil {
		return nil, err
	}
	p := &Policy{
		Compiled: d.Policy, Name: d.Name, Source: l.bundles[d.layer].name, Weight: *settings.Weight, Normalize: settings.Normalize,
		Order: *settings.Order, Mode: settings.Mode, Filter: *settings.Filter, Params: settings.Params, bundle: l.bundles[d.layer],
	}
	p.Preempt, p.Move = settings.Preempt, settings.Move != nil && *settings.Move
	p.NamespaceSelector, p.Percent = settings.NamespaceSelector, settings.Percent
	p.Stock = isStock(d, settings)
	p.Transient = settings.Transient != nil && *settings.Transient
	if err := l.checkProfiles(d, settings); err != nil {
		return nil, err
	}
	if profile != "" && settings.Profiles != nil && !slices.Contains(settings.Profiles, profile) {
		p.Mode = policy.Disabled
	}
	for kind := range policy.Kinds {
		off := kind.Role() == policy.Scores && p.Weight == 0 || kind.Role() == policy.Filters && !p.Filter
		if d.Rules[kind] != nil && !off && p.Mode != policy.Disabled {
			p.Rules[kind] = newRule(kind, d.Rules[kind], p.Params, &l.data)
		}
	}
	return p, nil
}
