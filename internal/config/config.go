// Package config turns flags and a KubeSchedulerConfiguration file into the
// scheduler's settings.
package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	componentconfig "k8s.io/component-base/config"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/logging"
)

// DefaultName is the schedulerName served when none is configured.
const DefaultName = "policy-scheduler"

// Config is the checked result of flags, file and defaults.
type Config struct {
	// Profiles hold what the file changes for each scheduler name. There is at least one.
	Profiles []evaluator.Profile
	// VolumeTimeouts holds the bindTimeoutSeconds that are not the default, by scheduler name.
	VolumeTimeouts             map[string]time.Duration
	Connection                 apiclient.Connection
	Election                   componentconfig.LeaderElectionConfiguration
	InitialBackoff, MaxBackoff time.Duration
	Serving                    Serving
	Logging                    logging.Settings
	// Shadow is set if the scheduler only judges what other schedulers do, and writes nothing.
	Shadow bool
	// Warnings name the flags that have no effect.
	Warnings []string
}

// Names returns the profiles' scheduler names.
func (c Config) Names() []string {
	names := make([]string, len(c.Profiles))
	for i, p := range c.Profiles {
		names[i] = p.Name
	}
	return names
}

var contentTypes = []string{runtime.ContentTypeProtobuf, runtime.ContentTypeJSON}

// A setting has a name as a flag and as a field of the file.
type setting struct{ flag, field string }

var (
	schedulerName = setting{"scheduler-name", "profiles"}
	kubeconfig    = setting{"kubeconfig", "clientConnection.kubeconfig"}
	qps           = setting{"kube-api-qps", "clientConnection.qps"}
	burst         = setting{"kube-api-burst", "clientConnection.burst"}
	contentType   = setting{"kube-api-content-type", "clientConnection.contentType"}
	logFormat     = setting{flag: "logging-format"}
	verbosity     = setting{flag: "v"}
)

// draft is a Config being put together. It remembers where each value came
// from, so that an error names what the user wrote.
type draft struct {
	Config
	path     string
	given    func(flag string) bool
	fromFile map[setting]bool
}

func (d *draft) errorf(s setting, format string, args ...any) error {
	place := "--" + s.flag
	if d.fromFile[s] {
		place = d.path + ": " + s.field
	}
	return fmt.Errorf("%s: %s", place, fmt.Sprintf(format, args...))
}

func (d *draft) check() error {
	switch {
	case d.Connection.Burst < 1:
		return d.errorf(burst, "%d is too small; use 1 or more", d.Connection.Burst)
	case !slices.Contains(contentTypes, d.Connection.ContentType):
		return d.errorf(contentType, "%q is not supported; use %s", d.Connection.ContentType, strings.Join(contentTypes, " or "))
	case d.Logging.Format != logging.Text && d.Logging.Format != logging.JSON:
		return d.errorf(logFormat, "%q is not supported; use text or json", d.Logging.Format)
	case d.Logging.Verbosity < 0:
		return d.errorf(verbosity, "%d is negative; use 0 or more", d.Logging.Verbosity)
	}
	for _, name := range d.Names() {
		if err := checkName(name); err != nil {
			return d.errorf(schedulerName, "%v", err)
		}
	}
	return d.checkElection()
}

// checkName accepts the names that can also report events and name a lease.
func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.DNS1123LabelMaxLength {
		return fmt.Errorf("%q is not a valid scheduler name; use up to 63 lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}
