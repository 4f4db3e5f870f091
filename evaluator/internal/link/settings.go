package link

import (
	"errors"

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
