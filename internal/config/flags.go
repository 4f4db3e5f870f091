package config

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/config/profiles"
	"github.com/policyscheduler/policy-scheduler/internal/logging"
)

// Flags are the flags shared with kube-scheduler. Call Register, parse, then call Load.
type Flags struct {
	set        *pflag.FlagSet
	path, name string
	values     Config
	file       *schedulerv1.KubeSchedulerConfiguration // as Load read it
	forCommand bool                                    // see RegisterProfiles
}

// Register adds the flags to set.
func (f *Flags) Register(set *pflag.FlagSet) {
	f.set = set
	set.StringVar(&f.path, "config", "", "KubeSchedulerConfiguration `file`; what it sets overrides flags, except --leader-elect*")
	set.StringVar(&f.name, schedulerName.flag, DefaultName, "schedule the pods whose spec.schedulerName is this `name`")

	c := &f.values.Connection
	set.StringVar(&c.Kubeconfig, kubeconfig.flag, "", "kubeconfig `file` (default: $KUBECONFIG, ~/.kube/config, then the pod's service account)")
	set.StringVar(&c.Context, "context", "", "`name` of the kubeconfig's context (default: its current one)")
	set.StringVar(&c.Master, "master", "", "API server `URL`, in place of the kubeconfig's")
	set.Float32Var(&c.QPS, qps.flag, 50, "requests a second, for each of binds, status updates and events; negative for no limit")
	set.IntVar(&c.Burst, burst.flag, 100, "requests allowed at once above that rate")
	set.StringVar(&c.ContentType, contentType.flag, runtime.ContentTypeProtobuf, "media `type` of API requests")

	registerElection(&f.values.Election, set)

	set.IntVarP(&f.values.Logging.Verbosity, verbosity.flag, "v", 0, "log `level`; 4 adds debug messages, 6 adds API requests")
	set.StringVar(&f.values.Logging.Format, logFormat.flag, logging.Text, "`format` of log lines: text or json")
	f.values.Serving.register(set)
	registerForeign(set)
}

// RegisterProfiles is Register for commands that do not schedule. It adds only
// the flags that find the profiles and the cluster. Without --config, the scheduler may have other profiles.
func (f *Flags) RegisterProfiles(set *pflag.FlagSet) {
	f.forCommand = true
	all := pflag.NewFlagSet(set.Name(), pflag.ContinueOnError)
	f.Register(all)
	all.Lookup("config").Usage = "KubeSchedulerConfiguration `file`, for its profiles and its kubeconfig"
	all.Lookup(schedulerName.flag).Usage = "the profile's `name`, if --config has none"
	for _, name := range []string{kubeconfig.flag, "context", "config", schedulerName.flag} {
		set.AddFlag(all.Lookup(name))
	}
	f.values.Connection.RegisterOverrides(set)
}

// Load reads the file, if one was named, and returns the checked settings. As
// in kube-scheduler, the election flags override the file and the file
// overrides the other flags. A flag still fills a field that the file leaves out.
func (f *Flags) Load() (Config, error) {
	if err := adoptOldNames(f.set); err != nil {
		return Config{}, err
	}
	d := draft{Config: f.values, path: f.path, given: f.set.Changed, fromFile: map[setting]bool{}}
	d.Profiles = []evaluator.Profile{{Name: f.name, OthersUnknown: f.forCommand && f.path == ""}}
	d.InitialBackoff = time.Second
	d.MaxBackoff = 10 * time.Second
	if f.path != "" {
		file, err := readFile(f.path)
		if err == nil {
			f.file, err = file, d.merge(file)
		}
		if err != nil {
			return Config{}, fmt.Errorf("%s: %w", f.path, err)
		}
	}
	d.Connection.QPS = cmp.Or(d.Connection.QPS, 50)
	d.Election.ResourceName = cmp.Or(d.Election.ResourceName, d.Profiles[0].Name)
	if err := cmp.Or(d.check(), d.checkServing(), d.checkForeign(f.set)); err != nil {
		return Config{}, err
	}
	return d.Config, nil
}

func (d *draft) merge(file *schedulerv1.KubeSchedulerConfiguration) error {
	c, fc := &d.Connection, file.ClientConnection
	fileFirst(d, kubeconfig, &c.Kubeconfig, fc.Kubeconfig)
	fileFirst(d, qps, &c.QPS, fc.QPS)
	fileFirst(d, burst, &c.Burst, int(fc.Burst))
	fileFirst(d, contentType, &c.ContentType, fc.ContentType)
	c.AcceptContentTypes = fc.AcceptContentTypes

	fileSwitch(d, profiling, &d.Serving.Profiling, file.EnableProfiling)
	fileSwitch(d, contentionProfiling, &d.Serving.ContentionProfiling, file.EnableContentionProfiling)

	d.mergeElection(file.LeaderElection)

	if err := d.mergeProfiles(file.Profiles); err != nil {
		return err
	}
	return d.mergeBackoff(file)
}

func (d *draft) mergeProfiles(all []schedulerv1.KubeSchedulerProfile) error {
	names, err := profileNames(all)
	if err != nil || len(all) == 0 {
		return err
	}
	if len(names) == 0 {
		names = d.Names()
	} else if !slices.Equal(names, d.Names()) {
		d.overridden(schedulerName)
	}
	d.Profiles = nil
	for i, given := range all {
		if err := d.addProfile(names[i], given); err != nil {
			return fmt.Errorf("profiles[%d].%w", i, err)
		}
	}
	return nil
}

// addProfile's errors start with the field within the profile.
func (d *draft) addProfile(name string, given schedulerv1.KubeSchedulerProfile) error {
	if err := checkPercentage(given.PercentageOfNodesToScore); err != nil {
		return err
	}
	profile, err := profiles.Translate(name, given)
	if err != nil {
		return err
	}
	d.Profiles = append(d.Profiles, profile.Profile)
	if profile.VolumeTimeout != 0 {
		if d.VolumeTimeouts == nil {
			d.VolumeTimeouts = map[string]time.Duration{}
		}
		d.VolumeTimeouts[name] = profile.VolumeTimeout
	}
	return nil
}

func (d *draft) mergeBackoff(file *schedulerv1.KubeSchedulerConfiguration) error {
	const day = 24 * 60 * 60
	for _, b := range []struct {
		field   string
		seconds *int64
		into    *time.Duration
	}{
		{"podInitialBackoffSeconds", file.PodInitialBackoffSeconds, &d.InitialBackoff},
		{"podMaxBackoffSeconds", file.PodMaxBackoffSeconds, &d.MaxBackoff},
	} {
		if b.seconds == nil {
			continue
		}
		if *b.seconds < 1 || *b.seconds > day {
			return fmt.Errorf("%s: %d is out of range; use 1 to %d", b.field, *b.seconds, day)
		}
		*b.into = time.Duration(*b.seconds) * time.Second
	}
	if d.MaxBackoff < d.InitialBackoff {
		return fmt.Errorf("podMaxBackoffSeconds: %.0f is less than podInitialBackoffSeconds, %.0f", d.MaxBackoff.Seconds(), d.InitialBackoff.Seconds())
	}
	return nil
}

// fileFirst takes the file's value, if it has one.
func fileFirst[T comparable](d *draft, s setting, into *T, value T) {
	var unset T
	if value != unset && value != *into {
		*into = value
		d.overridden(s)
	}
}

// fileSwitch is fileFirst for a field that can be set to false.
func fileSwitch(d *draft, s setting, into, value *bool) {
	if value != nil && *value != *into {
		*into = *value
		d.overridden(s)
	}
}

// flagFirst takes the file's value unless the flag was given.
func flagFirst[T comparable](d *draft, s setting, into *T, value T) {
	if !d.given(s.flag) {
		d.fromFile[s] = true
		*into = cmp.Or(value, *into)
	}
}

func (d *draft) overridden(s setting) {
	d.fromFile[s] = true
	if d.given(s.flag) {
		d.Warnings = append(d.Warnings, fmt.Sprintf("--%s is ignored, because %s sets %s", s.flag, d.path, s.field))
	}
}
