package link

import (
	"errors"
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// override is one policy's entry in a settings file or a profile.
type override struct {
	policy   string
	settings policy.Settings
	pos      policy.Pos
	layer    int // the index of its bundle; -1 for a profile
}

func (b *Bundle) addSettings(file policy.File) error {
	document, err := yamldoc.Parse(file)
	if err != nil {
		return err
	}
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
	o := override{policy: entry.Key, pos: entry.Pos}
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
		overrides = append(overrides, override{policy: name, settings: given.Settings[name], pos: pos, layer: -1})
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
		}
		settings = settings.Merge(o.settings)
	}
	if err := errors.Join(checkParamReads(d.Policy, settings.Params)...); err != nil {
		return settings, l.blame(d.layer, err)
	}
	return settings, nil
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
