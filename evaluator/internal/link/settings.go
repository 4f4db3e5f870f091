package link

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lint"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// override is one policy's entry in a settings file or a profile.
type override struct {
	policy   string
	settings policy.Settings
	pos      policy.Pos
	paramPos map[string]policy.Pos // empty for a profile
	layer    int                   // the index of its bundle; -1 for a profile
}

func (b *Bundle) addSettings(file policy.File) error {
	document, err := yamldoc.Parse(file)
	if err != nil {
		return err
	}
	b.warnings = append(b.warnings, document.Warnings()...)
	top, err := document.Entries()
	errs := []error{err}
	for _, entry := range top {
		if entry.Key != "settings" {
			errs = append(errs, entry.Pos.Errorf("unknown key %q; a settings file has the form settings: {<policy>: {<setting>: <value>}}", entry.Key))
			continue
		}
		named, err := entry.Value.Entries()
		errs = append(errs, err)
		for _, one := range named {
			errs = append(errs, b.addOverride(one))
		}
	}
	return errors.Join(errs...)
}

func (b *Bundle) addOverride(entry yamldoc.Entry) error {
	o := override{policy: entry.Key, pos: entry.Pos, paramPos: map[string]policy.Pos{}}
	for _, param := range entry.Value.EntriesOf("params") {
		o.paramPos[param.Key] = param.Pos
	}
	fields, err := entry.Value.Entries()
	errs := []error{err}
	for _, field := range fields {
		if err := o.settings.Set(field.Key, field.Value.Value()); err != nil {
			errs = append(errs, field.Pos.Errorf("%v", err))
		}
	}
	b.overrides = append(b.overrides, o)
	return errors.Join(errs...)
}

// overridesFor lists the settings that hold in a profile, from the weakest to the strongest.
func (l *linker) overridesFor(given ProfileSettings) ([]override, error) {
	var overrides []override
	pos := policy.Pos{File: "profile " + given.Name}
	for _, name := range slices.Sorted(maps.Keys(given.Settings)) {
		settings, err := given.Settings[name].Checked()
		if err != nil {
			return nil, &SourceError{Source: pos.File, Err: pos.Errorf("policy %s: %v", name, err)}
		}
		overrides = append(overrides, override{policy: name, settings: settings, pos: pos, layer: -1})
	}
	overrides = append(overrides, l.overrides...)
	for _, o := range overrides {
		if _, known := l.definitions[o.policy]; !known {
			hint := policy.Suggest(o.policy, slices.Sorted(maps.Keys(l.definitions)))
			l.warn(o.layer, o.pos, "there is no policy %s, so its settings do nothing%s", o.policy, hint)
		}
	}
	return overrides, nil
}

// settingsOf lays the overrides over a policy's own settings.
func (l *linker) settingsOf(d definition, overrides []override) (policy.Settings, error) {
	settings := policy.Defaults().Merge(d.Settings)
	settings.Preempt = d.preempt()
	setBy := map[string]override{}
	modeLayer := d.layer
	for _, o := range overrides {
		if o.policy != d.Name {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(o.settings.Params)) {
			if !usesParam(d.Policy, name) {
				hint := policy.Suggest(name, slices.Sorted(maps.Keys(d.Settings.Params)))
				err := o.pos.Errorf("policy %s (%s) has no param %q%s", d.Name, d.Pos, name, hint)
				return settings, l.blame(max(o.layer, d.layer), err)
			}
			setBy[name] = o
		}
		if o.settings.Mode != "" {
			modeLayer = max(modeLayer, o.layer)
		}
		settings = settings.Merge(o.settings)
	}
	for _, name := range slices.Sorted(maps.Keys(setBy)) {
		if err := l.conformParam(d, &settings, name, setBy[name]); err != nil {
			return settings, l.blame(max(setBy[name].layer, modeLayer), err)
		}
	}
	if err := errors.Join(checkParamReads(d.Policy, settings.Params)...); err != nil {
		return settings, l.blame(d.layer, err)
	}
	if err := l.reportFaults(d, settings); err != nil {
		return settings, l.blame(modeLayer, err)
	}
	if lost := d.lost(policy.Filters); lost != nil && *settings.Filter {
		return settings, l.blame(d.layer, d.Pos.Errorf("policy %s replaces the filter at %s and has no deny or node_names; "+
			"rename it, or set filter: false to do without that filter", d.Name, lost.Pos))
	}
	if lost := d.lost(policy.Protects); lost != nil && *settings.Filter && !hasRole(d.Policy, policy.Filters) {
		return settings, l.blame(d.layer, d.Pos.Errorf("policy %s replaces the protection at %s and has no deny_eviction or deny_move; "+
			"rename it, or set filter: false to do without that protection", d.Name, lost.Pos))
	}
	return settings, nil
}

// conformParam holds the value that o gives a param to the type of its default, and to the allowed values.
// A disabled policy never sees the value, so it gets only warnings.
func (l *linker) conformParam(d definition, settings *policy.Settings, name string, o override) error {
	pos := cmp.Or(o.paramPos[name], o.pos)
	value, misfits := policy.Conform(name, settings.Params[name], d.Settings.Params[name])
	settings.Params[name] = value
	wrong := misfits.Types
	if err := d.Allowed.Check(name, value); err != nil {
		wrong = []string{err.Error()}
	}
	if len(wrong) > 0 && settings.Mode != policy.Disabled {
		return pos.Findingf("policy %s: %s", d.Name, wrong[0])
	}
	all := slices.Concat(wrong, misfits.Keys)
	for _, misfit := range all[:min(len(all), maxMisfits)] {
		l.warn(o.layer, pos, "policy %s: %s", d.Name, misfit)
	}
	return nil
}

// maxMisfits is the most warnings that one param gets.
const maxMisfits = 5

// lost returns the policy whose rules of some role d takes away, by having its name and no such rule, or nil.
func (d definition) lost(role policy.Role) *policy.Policy {
	if hasRole(d.Policy, role) {
		return nil
	}
	for earlier := d.replaced; earlier != nil; earlier = earlier.replaced {
		if filter := earlier.Settings.Filter; filter != nil && !*filter {
			break
		}
		if hasRole(earlier.Policy, role) {
			return earlier.Policy
		}
	}
	return nil
}

// hasRole reports whether a policy has a rule of any of these roles.
func hasRole(p *policy.Policy, roles ...policy.Role) bool {
	for kind, rule := range p.Rules {
		if rule != nil && slices.Contains(roles, policy.Kind(kind).Role()) {
			return true
		}
	}
	return false
}

// reportFaults refuses an enforced policy whose rule is sure to fail or to be wrong.
// In another mode it stops no pod, so it loads.
func (l *linker) reportFaults(d definition, settings policy.Settings) error {
	misordered := lint.Misordered(d.Policy, settings.Params, l.data.root)
	var errs []error
	seen := map[policy.Error]bool{}
	for _, fault := range slices.Concat(d.Faults, misordered) {
		switch {
		case seen[*fault]:
		case settings.Mode == policy.Enforce:
			errs = append(errs, fault)
		default:
			l.warn(d.layer, fault.Pos, "%s", fault.Message)
		}
		seen[*fault] = true
	}
	return errors.Join(errs...)
}

// settingsAmongParams refuses a setting that was indented too far, and so became a param that no rule reads.
func settingsAmongParams(p *policy.Policy) (errs []error) {
	for _, name := range policy.SettingNames {
		value, declared := p.Settings.Params[name]
		if declared && new(policy.Settings).Set(name, value) == nil && !readsParam(p, name) {
			errs = append(errs, p.Pos.Findingf(
				"%s is a param of policy %s, and no rule reads it; for the setting, indent it no further than params", name, p.Name))
		}
	}
	return errs
}

func readsParam(p *policy.Policy, name string) bool {
	return slices.ContainsFunc(p.Rules[:], func(rule *policy.Rule) bool {
		return rule != nil && rule.InputReads().Reaches(facts.Path{{Name: "params"}, {Name: name}})
	})
}

// whoSet finds the last settings file whose entry for a policy passes a test, or else the policy itself.
func (l *linker) whoSet(d definition, test func(policy.Settings) bool) (layer int, pos policy.Pos) {
	for _, o := range slices.Backward(l.overrides) {
		if o.policy == d.Name && test(o.settings) {
			return o.layer, o.pos
		}
	}
	return d.layer, d.Pos
}
