// Package profiles turns a profile of a KubeSchedulerConfiguration, with its plugins
// and their arguments, into settings of the shipped policies.
package profiles

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

var defaultPreemption = evaluator.PreemptionSettings{MinCandidatePercent: 10, MinCandidates: 100}

// profile is one of the file's profiles in our terms. It holds only what differs
// from the defaults, so that a file which restates them asks nothing of a
// policy that replaces a shipped one.
type profile struct {
	params                       map[string]map[string]any // by policy
	preemption                   evaluator.PreemptionSettings
	deviceTimeout, volumeTimeout time.Duration
	bindingTimeout               time.Duration
}

// Profile is what one profile of the file asks for.
type Profile struct {
	evaluator.Profile
	// VolumeTimeout is 0 unless bindTimeoutSeconds differs from its default.
	VolumeTimeout time.Duration
}

// Translate checks and translates a profile. Its errors start with the field within the profile.
func Translate(name string, given schedulerv1.KubeSchedulerProfile) (Profile, error) {
	lists, err := readLists(given.Plugins)
	if err != nil {
		return Profile{}, err
	}
	p := profile{params: map[string]map[string]any{}, preemption: defaultPreemption}
	for i, entry := range given.PluginConfig {
		if slices.ContainsFunc(given.PluginConfig[:i], func(e schedulerv1.PluginConfig) bool { return e.Name == entry.Name }) {
			return Profile{}, fmt.Errorf("pluginConfig[%d].name: %s is listed twice", i, entry.Name)
		}
		if err := p.configure(entry); err != nil {
			return Profile{}, fmt.Errorf("pluginConfig[%d].%w", i, err)
		}
	}
	result := evaluator.Profile{
		Name: name, Settings: p.settings(lists), DeviceTimeout: p.deviceTimeout, BindingTimeout: p.bindingTimeout,
	}
	p.preemption.Disabled = !lists.runs(preemptionPlugin, postFilter)
	if p.preemption != defaultPreemption {
		result.Preemption = &p.preemption
	}
	return Profile{Profile: result, VolumeTimeout: p.volumeTimeout}, nil
}

// settings returns nil if no policy differs from its defaults.
func (p *profile) settings(lists pluginLists) map[string]evaluator.Settings {
	all, orders := map[string]evaluator.Settings{}, lists.orders()
	off := evaluator.Settings{Mode: "disabled"}
	for _, plugin := range plugins {
		if plugin.policy == "" {
			continue
		}
		s := evaluator.Settings{Params: p.params[plugin.policy]}
		order, filters := orders[plugin.name]
		if filters && order != plugin.order {
			s.Order = &order
		} else if !filters && plugin.order != 0 {
			s.Filter = new(false)
		}
		weight := lists.weight(plugin.name)
		if plugin.weight != 0 && weight != plugin.weight {
			s.Weight = &weight
		}
		if !filters && (plugin.weight == 0 || weight == 0) {
			s = off
		}
		if !reflect.ValueOf(s).IsZero() {
			all[plugin.policy] = s
		}
		if !filters && plugin.precheck != "" {
			all[plugin.precheck] = off
		}
		if plugin.scorer != "" {
			p.setScorer(all, plugin.scorer, weight)
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

// setScorer adds to all the settings of a policy that only scores, if they differ from its defaults.
func (p *profile) setScorer(all map[string]evaluator.Settings, policy string, weight int64) {
	params := p.params[policy]
	switch {
	case weight == 0:
		all[policy] = evaluator.Settings{Mode: "disabled"}
	case weight != 1:
		all[policy] = evaluator.Settings{Params: params, Weight: &weight}
	case params != nil:
		all[policy] = evaluator.Settings{Params: params}
	}
}

func (p *profile) configure(entry schedulerv1.PluginConfig) error {
	plugin, known := findPlugin(entry.Name)
	if !known {
		return fmt.Errorf("name: %w", unknownPlugin(entry.Name))
	}
	if len(entry.Args.Raw) == 0 {
		return nil
	}
	var args arguments = new(noArgs)
	if plugin.args != nil {
		args = plugin.args()
	}
	if !bytes.HasPrefix(entry.Args.Raw, []byte("{")) {
		return errors.New("args: not a map of arguments")
	}
	if err := decodeArgs(entry, args); err != nil {
		return fmt.Errorf("args.%w", err)
	}
	changed, err := args.apply(p)
	if err != nil {
		return fmt.Errorf("args.%w", err)
	}
	if len(changed) > 0 {
		p.params[cmp.Or(plugin.scorer, plugin.policy)], err = changed.plain()
	}
	return err
}

func decodeArgs(entry schedulerv1.PluginConfig, args arguments) error {
	var meta metav1.TypeMeta
	if err := json.Unmarshal(entry.Args.Raw, &meta); err != nil {
		return ExplainMismatch(err)
	}
	if kind := entry.Name + "Args"; cmp.Or(meta.Kind, kind) != kind {
		return fmt.Errorf("kind: found %q; use %s", meta.Kind, kind)
	}
	if version := schedulerv1.SchemeGroupVersion.String(); cmp.Or(meta.APIVersion, version) != version {
		return fmt.Errorf("apiVersion: found %q; use %s", meta.APIVersion, version)
	}
	unknown, err := strictjson.UnmarshalStrict(entry.Args.Raw, args)
	if err != nil || len(unknown) == 0 {
		return ExplainMismatch(err)
	}
	if field, ok := errors.AsType[strictjson.FieldError](unknown[0]); ok {
		return fmt.Errorf("%s: %s has no such argument", field.FieldPath(), entry.Name)
	}
	return unknown[0]
}

// ExplainMismatch rewords a JSON decoder's error about a type, so that it starts with the field.
func ExplainMismatch(err error) error {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: found %s, want %s", mismatch.Field, mismatch.Value, mismatch.Type.Kind())
	}
	return err
}

// params are a policy's params by name, with values that encode as JSON.
type params map[string]any

// set records a value unless it is the default.
func (p params) set(name string, value, byDefault any) {
	if !reflect.DeepEqual(value, byDefault) {
		p[name] = value
	}
}

// plain gives the values the types that they would have in a settings file.
func (p params) plain() (values map[string]any, err error) {
	data, err := json.Marshal(p)
	if err == nil {
		err = strictjson.UnmarshalCaseSensitivePreserveInts(data, &values)
	}
	return values, err
}
