package config

import (
	"fmt"

	"github.com/spf13/pflag"
)

// foreignFlag is one that kube-scheduler has or had, and that is not honoured here. None is shown in the help.
type foreignFlag struct {
	names    []string
	isSwitch bool
	refused  bool // ignoring it would mislead, so it is an error, not a warning
	why      string
}

var foreignFlags = []foreignFlag{
	{names: []string{"feature-gates", "emulated-version", "min-compatibility-version"}, why: "policies decide what is checked, and the API server which resources exist"},
	{names: []string{"pod-max-in-unschedulable-pods-duration"}, why: "a refused pod is checked again after every change"},
	{names: []string{"vmodule"}, why: "-v applies to all code"},
	{names: []string{"log-flush-frequency", "log-json-info-buffer-size", "log-text-info-buffer-size"}, why: "logs are not buffered"},
	{names: []string{"log-json-split-stream", "log-text-split-stream", "logtostderr", "alsologtostderr"}, isSwitch: true, why: "all logs go to standard error"},
	{names: []string{"show-hidden-metrics-for-version"}, why: "no metric is hidden"},
	{names: []string{"allow-metric-labels", "allow-metric-labels-manifest"}, why: "all label values are served; see --disabled-metrics"},
	{names: []string{"permit-address-sharing"}, isSwitch: true, why: "SO_REUSEADDR is always set"},
	{names: []string{
		"requestheader-allowed-names", "requestheader-extra-headers-prefix", "requestheader-group-headers",
		"requestheader-uid-headers", "requestheader-username-headers",
	}, why: "callers are not identified by headers"},

	{names: []string{"requestheader-client-ca-file"}, refused: true, why: "callers need a token or a client certificate of their own"},
	{names: []string{"permit-port-sharing"}, isSwitch: true, refused: true, why: "give each process its own --secure-port"},
	{names: []string{"tls-sni-cert-key"}, refused: true, why: "put all names in the certificate of --tls-cert-file"},
	{names: []string{"log-file", "log-dir"}, refused: true, why: "redirect standard error"},
	{names: []string{"policy-config-file", "policy-configmap", "algorithm-provider"}, refused: true, why: "use --config or --policy-dir"},
	{names: []string{"hard-pod-affinity-symmetric-weight"}, refused: true, why: "set hardPodAffinityWeight of InterPodAffinity in --config"},
}

// oldNames are the flags that kube-scheduler has renamed.
var oldNames = []struct {
	old string
	now setting
}{{"lock-object-name", leaseName}, {"lock-object-namespace", leaseNamespace}}

func registerForeign(set *pflag.FlagSet) {
	for _, alias := range oldNames {
		set.String(alias.old, "", "a `name`; the old spelling of --"+alias.now.flag)
	}
	for _, f := range foreignFlags {
		for _, name := range f.names {
			if f.isSwitch {
				set.Bool(name, false, f.why)
			} else {
				set.String(name, "", f.why)
			}
			set.Lookup(name).Hidden = true
		}
	}
}

// adoptOldNames gives each renamed flag the value of its old name.
func adoptOldNames(set *pflag.FlagSet) error {
	for _, alias := range oldNames {
		old, now := set.Lookup(alias.old), set.Lookup(alias.now.flag)
		if !old.Changed {
			continue
		}
		if now.Changed && now.Value.String() != old.Value.String() {
			return fmt.Errorf("--%s is the old name of --%s, and they differ; give only one", old.Name, now.Name)
		}
		if err := set.Set(now.Name, old.Value.String()); err != nil {
			return err
		}
	}
	return nil
}

func (d *draft) checkForeign(set *pflag.FlagSet) error {
	for _, f := range foreignFlags {
		for _, name := range f.names {
			switch flag := set.Lookup(name); {
			case !flag.Changed:
			case f.refused && flag.Value.String() != flag.DefValue:
				return fmt.Errorf("--%s: not supported; %s", name, f.why)
			case !f.refused:
				d.Warnings = append(d.Warnings, fmt.Sprintf("--%s has no effect: %s", name, f.why))
			}
		}
	}
	return nil
}
