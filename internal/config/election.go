package config

import (
	"slices"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/component-base/config/options"
	baseconfig "k8s.io/component-base/config/v1alpha1"
	componentvalidation "k8s.io/component-base/config/validation"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
)

var (
	leaderElect    = setting{"leader-elect", "leaderElection.leaderElect"}
	leaseDuration  = setting{"leader-elect-lease-duration", "leaderElection.leaseDuration"}
	renewDeadline  = setting{"leader-elect-renew-deadline", "leaderElection.renewDeadline"}
	retryPeriod    = setting{"leader-elect-retry-period", "leaderElection.retryPeriod"}
	resourceLock   = setting{"leader-elect-resource-lock", "leaderElection.resourceLock"}
	leaseName      = setting{"leader-elect-resource-name", "leaderElection.resourceName"}
	leaseNamespace = setting{"leader-elect-resource-namespace", "leaderElection.resourceNamespace"}
)

func registerElection(e *componentconfig.LeaderElectionConfiguration, set *pflag.FlagSet) {
	*e = componentconfig.LeaderElectionConfiguration{
		LeaderElect:       true,
		LeaseDuration:     metav1.Duration{Duration: 15 * time.Second},
		RenewDeadline:     metav1.Duration{Duration: 10 * time.Second},
		RetryPeriod:       metav1.Duration{Duration: 2 * time.Second},
		ResourceLock:      resourcelock.LeasesResourceLock,
		ResourceNamespace: metav1.NamespaceSystem,
	}
	options.BindLeaderElectionFlags(e, set)
	set.Lookup(leaseName.flag).Usage += " (default: the first scheduler name)"
}

func (d *draft) mergeElection(file baseconfig.LeaderElectionConfiguration) {
	e := &d.Election
	if file.LeaderElect != nil && !d.given(leaderElect.flag) {
		e.LeaderElect = *file.LeaderElect
	}
	flagFirst(d, leaseDuration, &e.LeaseDuration, file.LeaseDuration)
	flagFirst(d, renewDeadline, &e.RenewDeadline, file.RenewDeadline)
	flagFirst(d, retryPeriod, &e.RetryPeriod, file.RetryPeriod)
	flagFirst(d, resourceLock, &e.ResourceLock, file.ResourceLock)
	flagFirst(d, leaseName, &e.ResourceName, file.ResourceName)
	flagFirst(d, leaseNamespace, &e.ResourceNamespace, file.ResourceNamespace)
}

// checkElection applies every component's checks, and then those for mistakes
// that would otherwise show only once the scheduler runs.
func (d *draft) checkElection() error {
	e := d.Election
	faults := componentvalidation.ValidateLeaderElectionConfiguration(&e, field.NewPath("leaderElection"))
	if len(faults) > 0 {
		return d.electionError(faults[0])
	}
	switch {
	case !e.LeaderElect:
		return nil
	case e.ResourceLock != resourcelock.LeasesResourceLock:
		return d.errorf(resourceLock, "%q is not supported; use leases", e.ResourceLock)
	case len(validation.IsDNS1123Label(e.ResourceNamespace)) > 0:
		return d.errorf(leaseNamespace, "%q is not a valid namespace", e.ResourceNamespace)
	case len(validation.IsDNS1123Subdomain(e.ResourceName)) > 0:
		return d.errorf(leaseName, "%q is not a valid name for a Lease", e.ResourceName)
	case e.ResourceName == schedulerv1.SchedulerDefaultLockObjectName && !slices.Contains(d.Names(), corev1.DefaultSchedulerName):
		return d.errorf(leaseName, "holding the lease %q would stop the cluster's default scheduler; use another name", e.ResourceName)
	case float64(e.RenewDeadline.Duration) <= leaderelection.JitterFactor*float64(e.RetryPeriod.Duration):
		return d.errorf(renewDeadline, "%s must be more than %v times the retry period, %s",
			e.RenewDeadline.Duration, leaderelection.JitterFactor, e.RetryPeriod.Duration)
	case e.LeaseDuration.Truncate(time.Second) <= e.RenewDeadline.Duration: // a Lease stores whole seconds
		return d.errorf(leaseDuration, "%s, in whole seconds, must be more than the renew deadline, %s",
			e.LeaseDuration.Duration, e.RenewDeadline.Duration)
	}
	return nil
}

// electionError names the flag in place of the field, if that is what the user wrote.
func (d *draft) electionError(fault *field.Error) error {
	for _, s := range []setting{leaseDuration, renewDeadline, retryPeriod, resourceLock, leaseName, leaseNamespace} {
		if s.field == fault.Field && fault.Detail != "" {
			return d.errorf(s, "%s", fault.Detail)
		} else if s.field == fault.Field {
			return d.errorf(s, "must not be empty")
		}
	}
	return fault
}
