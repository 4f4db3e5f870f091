// Package config turns flags and a KubeSchedulerConfiguration file into the
// scheduler's settings, its API clients and its logger.
package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// DefaultName is the schedulerName served when none is configured.
const DefaultName = "policy-scheduler"

// Config is the checked result of flags, file and defaults.
type Config struct {
	// Profiles hold what the file changes for each scheduler name. There is at least one.
	Profiles []evaluator.Profile
	// VolumeTimeouts holds the bindTimeoutSeconds that are not the default, by scheduler name.
	VolumeTimeouts             map[string]time.Duration
	Connection                 Connection
	Election                   Election
	InitialBackoff, MaxBackoff time.Duration
	Serving                    Serving
	LogFormat                  string
	Verbosity                  int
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

// Election holds the leader election settings.
type Election struct {
	Enabled                                   bool
	Lock, Namespace, Name                     string
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// A setting has a name as a flag and as a field of the file.
type setting struct{ flag, field string }

var (
	schedulerName  = setting{"scheduler-name", "profiles"}
	kubeconfig     = setting{"kubeconfig", "clientConnection.kubeconfig"}
	qps            = setting{"kube-api-qps", "clientConnection.qps"}
	burst          = setting{"kube-api-burst", "clientConnection.burst"}
	contentType    = setting{"kube-api-content-type", "clientConnection.contentType"}
	leaderElect    = setting{"leader-elect", "leaderElection.leaderElect"}
	leaseDuration  = setting{"leader-elect-lease-duration", "leaderElection.leaseDuration"}
	renewDeadline  = setting{"leader-elect-renew-deadline", "leaderElection.renewDeadline"}
	retryPeriod    = setting{"leader-elect-retry-period", "leaderElection.retryPeriod"}
	resourceLock   = setting{"leader-elect-resource-lock", "leaderElection.resourceLock"}
	leaseName      = setting{"leader-elect-resource-name", "leaderElection.resourceName"}
	leaseNamespace = setting{"leader-elect-resource-namespace", "leaderElection.resourceNamespace"}
	logFormat      = setting{flag: "logging-format"}
	verbosity      = setting{flag: "v"}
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
	case d.LogFormat != "text" && d.LogFormat != JSONLogs:
		return d.errorf(logFormat, "%q is not supported; use text or json", d.LogFormat)
	case d.Verbosity < 0:
		return d.errorf(verbosity, "%d is negative; use 0 or more", d.Verbosity)
	}
	for _, name := range d.Names() {
		if err := checkName(name); err != nil {
			return d.errorf(schedulerName, "%v", err)
		}
	}
	if !d.Election.Enabled {
		return nil
	}
	return d.checkElection()
}

func (d *draft) checkElection() error {
	e := d.Election
	switch {
	case e.Lock != resourcelock.LeasesResourceLock:
		return d.errorf(resourceLock, "%q is not supported; use leases", e.Lock)
	case len(validation.IsDNS1123Label(e.Namespace)) > 0:
		return d.errorf(leaseNamespace, "%q is not a valid namespace", e.Namespace)
	case len(validation.IsDNS1123Subdomain(e.Name)) > 0:
		return d.errorf(leaseName, "%q is not a valid name for a Lease", e.Name)
	case e.Name == schedulerv1.SchedulerDefaultLockObjectName && !slices.Contains(d.Names(), corev1.DefaultSchedulerName):
		return d.errorf(leaseName, "holding the lease %q would stop the cluster's default scheduler; use another name", e.Name)
	case e.RetryPeriod <= 0:
		return d.errorf(retryPeriod, "%s must be positive", e.RetryPeriod)
	case float64(e.RenewDeadline) <= leaderelection.JitterFactor*float64(e.RetryPeriod):
		return d.errorf(renewDeadline, "%s must be more than %v times the retry period, %s", e.RenewDeadline, leaderelection.JitterFactor, e.RetryPeriod)
	case e.LeaseDuration.Truncate(time.Second) <= e.RenewDeadline: // a Lease stores whole seconds
		return d.errorf(leaseDuration, "%s, in whole seconds, must be more than the renew deadline, %s", e.LeaseDuration, e.RenewDeadline)
	}
	return nil
}

// checkName accepts the names that can also report events and name a lease.
func checkName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 || len(name) > validation.DNS1123LabelMaxLength {
		return fmt.Errorf("%q is not a valid scheduler name; use up to 63 lower-case letters, digits, '-' and '.'", name)
	}
	return nil
}
