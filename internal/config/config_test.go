package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	componentconfig "k8s.io/component-base/config"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/logging"
)

const header = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

// load parses args, adding --config=c.yaml if file is not empty.
func load(t *testing.T, args, file string) (Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if file != "" {
		write(t, "c.yaml", file)
		args += " --config=c.yaml"
	}
	var flags Flags
	set := pflag.NewFlagSet("test", pflag.ContinueOnError)
	flags.Register(set)
	if err := set.Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	return flags.Load()
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func named(names ...string) (profiles []evaluator.Profile) {
	for _, name := range names {
		profiles = append(profiles, evaluator.Profile{Name: name})
	}
	return profiles
}

func defaults() Config {
	return Config{
		Profiles:   named("policy-scheduler"),
		Connection: apiclient.Connection{QPS: 50, Burst: 100, ContentType: "application/vnd.kubernetes.protobuf"},
		Election: componentconfig.LeaderElectionConfiguration{
			LeaderElect: true, ResourceLock: "leases", ResourceNamespace: "kube-system", ResourceName: "policy-scheduler",
			LeaseDuration: metav1.Duration{Duration: 15 * time.Second},
			RenewDeadline: metav1.Duration{Duration: 10 * time.Second},
			RetryPeriod:   metav1.Duration{Duration: 2 * time.Second},
		},
		InitialBackoff: time.Second, MaxBackoff: 10 * time.Second, Logging: logging.Settings{Format: "text"},
		Serving: Serving{
			BindAddress: "0.0.0.0", Address: "0.0.0.0", SecurePort: 10259, Profiling: true, TLS: TLS{MinVersion: "VersionTLS12"},
			Auth: Auth{
				TokenTTL: 10 * time.Second, AllowedTTL: 10 * time.Second, DeniedTTL: 10 * time.Second,
				TolerateLookupFailure: true, OpenPaths: []string{"/healthz", "/readyz", "/livez"},
			},
		},
	}
}

func utf16WithCRLF(ascii string) string {
	return "\xff\xfe" + strings.Join(strings.Split(strings.ReplaceAll(ascii, "\n", "\r\n"), ""), "\x00") + "\x00"
}

func TestLoad(t *testing.T) {
	for name, test := range map[string]struct {
		args, file string
		want       func(*Config)
	}{
		"defaults": {want: func(*Config) {}},
		"flags": {
			args: "--scheduler-name=gpu --kubeconfig=k --kube-api-qps=-1 --secure-port=0 -v=4 --leader-elect=false",
			want: func(c *Config) {
				c.Profiles, c.Election.ResourceName, c.Election.LeaderElect = named("gpu"), "gpu", false
				c.Connection.Kubeconfig, c.Connection.QPS, c.Serving.SecurePort, c.Logging.Verbosity = "k", -1, 0, 4
			},
		},
		"the default scheduler's name does not bring its lease": {
			args: "--scheduler-name=default-scheduler",
			want: func(c *Config) { c.Profiles, c.Election.ResourceName = named("default-scheduler"), "default-scheduler" },
		},
		"old names beat the file": {
			args: "--lock-object-name=old --lock-object-namespace=ns",
			file: header + "leaderElection: {resourceName: file}",
			want: func(c *Config) { c.Election.ResourceName, c.Election.ResourceNamespace = "old", "ns" },
		},
		"ports": {
			args: "--bind-address=::1 --port=10251 --authentication-kubeconfig=n --authorization-kubeconfig=z",
			file: header + "enableProfiling: false",
			want: func(c *Config) {
				s := &c.Serving
				s.BindAddress, s.Address, s.Port, s.Profiling = "::1", "::1", 10251, false
				s.Auth.TokenKubeconfig, s.Auth.AccessKubeconfig = "n", "z"
			},
		},
		"flags without effect": {
			args: "--vmodule=a=1 --permit-port-sharing=false",
			want: func(c *Config) { c.Warnings = []string{"--vmodule has no effect: -v applies to all code"} },
		},
		"file": {
			file: "# A comment.\n---\n" + header + `
percentageOfNodesToScore: 10
podInitialBackoffSeconds: 2
podMaxBackoffSeconds: 30
clientConnection: {kubeconfig: k, qps: 7, burst: 8}
leaderElection: {leaseDuration: 1m, resourceNamespace: ops}
profiles: [{schedulerName: a, plugins: {score: {enabled: []}}}, {schedulerName: b}]
---
`,
			want: func(c *Config) {
				c.Profiles, c.InitialBackoff, c.MaxBackoff = named("a", "b"), 2*time.Second, 30*time.Second
				c.Connection.Kubeconfig, c.Connection.QPS, c.Connection.Burst = "k", 7, 8
				c.Election.ResourceName, c.Election.ResourceNamespace, c.Election.LeaseDuration.Duration = "a", "ops", time.Minute
			},
		},
		"UTF-16 and CRLF": {
			file: utf16WithCRLF(header + "leaderElection:\n  leaderElect: false\n"),
			want: func(c *Config) { c.Election.LeaderElect = false },
		},
		"election flags beat the file": {
			args: "--leader-elect --leader-elect-resource-name=flag",
			file: header + "leaderElection: {leaderElect: false, resourceName: file}",
			want: func(c *Config) { c.Election.ResourceName = "flag" },
		},
		"the file beats other flags, which fill its gaps": {
			args: "--kubeconfig=flag --kube-api-qps=9 --scheduler-name=gpu",
			file: header + "clientConnection: {kubeconfig: file}\nprofiles: [{}]",
			want: func(c *Config) {
				c.Profiles, c.Election.ResourceName, c.Connection.Kubeconfig, c.Connection.QPS = named("gpu"), "gpu", "file", 9
				c.Warnings = []string{"--kubeconfig is ignored, because c.yaml sets clientConnection.kubeconfig"}
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := defaults()
			test.want(&want)
			if got, err := load(t, test.args, test.file); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("\n got %+v, %v\nwant %+v", got, err, want)
			}
		})
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	for _, test := range []struct{ args, file, want string }{
		{args: "--config=absent.yaml", want: "absent.yaml: no such file"},
		{args: "--config=.", want: ".: is a directory"},
		{args: "--scheduler-name=My_Scheduler", want: `--scheduler-name: "My_Scheduler" is not a valid`},
		{args: "--scheduler-name=kube-scheduler", want: "--leader-elect-resource-name: holding the lease"},
		{args: "--secure-port=70000", want: "--secure-port: 70000"},
		{args: "--port=-1", want: "--port: -1 is not a port"},
		{args: "--port=10259", want: "--port: 10259 is also the secure port"},
		{args: "--bind-address=localhost", want: `--bind-address: "localhost" is not an IP address`},
		{args: "--address=localhost", want: `--address: "localhost" is not an IP address`},
		{args: "--tls-cert-file=c", want: "--tls-cert-file and --tls-private-key-file go together"},
		{args: "--http2-max-streams-per-connection=-1", want: "--http2-max-streams-per-connection: -1 is negative"},
		{args: "--logging-format=xml", want: `--logging-format: "xml" is not supported; use text or json`},
		{args: "--lock-object-name=kube-scheduler", want: `holding the lease "kube-scheduler"`},
		{args: "--lock-object-name=a --leader-elect-resource-name=b", want: "--lock-object-name is the old name of --leader-elect-resource-name"},
		{args: "--policy-config-file=p.json", want: "--policy-config-file: not supported; use --config or --policy-dir"},
		{args: "--permit-port-sharing", want: "--permit-port-sharing: not supported"},
		{args: "--kube-api-burst=0", want: "--kube-api-burst: 0"},
		{args: "--leader-elect-lease-duration=10500ms", want: "--leader-elect-lease-duration: 10.5s, in whole seconds"},
		{args: "--leader-elect-retry-period=0", want: "--leader-elect-retry-period: must be greater than zero"},
		{args: "--leader-elect-retry-period=9s", want: "--leader-elect-renew-deadline: 10s must be more"},
		{file: "\n", want: "c.yaml: the file does not hold a KubeSchedulerConfiguration"},
		{file: strings.Repeat("#", maxFileSize+1), want: "c.yaml: the file is larger than 1 MiB"},
		{file: "apiVersion: v1\nkind: Config\nclusters: []", want: `c.yaml: kind: found "Config"`},
		{file: strings.Replace(header, "v1", "v1beta3", 1), want: "c.yaml: apiVersion: found"},
		{file: header + "---\n" + header, want: "c.yaml: the file has several YAML documents"},
		{file: "# A comment.\n---\n" + header + "a: b: c", want: "c.yaml: yaml: line 5"},
		{file: header + "parallelism: 1\nparallelism: 2", want: `line 4: key "parallelism" already set`},
		{file: header + "profiles: [{schedulername: a}]", want: `c.yaml: unknown field "profiles[0].schedulername"`},
		{file: header + "clientConnection: {qps: fast}", want: "c.yaml: clientConnection.qps: found string, want float32"},
		{file: header + "clientConnection: {contentType: text/xml}", want: "c.yaml: clientConnection.contentType:"},
		{file: header + "leaderElection: {retryPeriod: 2}", want: "c.yaml: leaderElection.retryPeriod: 2 is not a duration"},
		{file: header + "leaderElection: {resourceLock: endpoints}", want: "c.yaml: leaderElection.resourceLock:"},
		{file: header + "leaderElection: {resourceName: kube-scheduler}", want: "c.yaml: leaderElection.resourceName: holding the lease"},
		{file: header + "podInitialBackoffSeconds: 0", want: "c.yaml: podInitialBackoffSeconds: 0 is out of range"},
		{file: header + "podInitialBackoffSeconds: 11", want: "c.yaml: podMaxBackoffSeconds: 10 is less"},
		{file: header + "percentageOfNodesToScore: 101", want: "c.yaml: percentageOfNodesToScore: 101"},
		{file: header + "profiles: [{schedulerName: a}, {}]", want: "c.yaml: profiles[1].schedulerName: missing"},
		{file: header + "profiles: [{schedulerName: a}, {schedulerName: a}]", want: `c.yaml: profiles[1].schedulerName: "a" is used twice`},
		{file: header + "extenders: [{urlPrefix: x}]", want: "c.yaml: extenders: not supported"},
	} {
		if _, err := load(t, test.args, test.file); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %s", err, test.want)
		}
	}
}

func TestOnlyTheSchedulerKnowsItsProfilesWithoutAFile(t *testing.T) {
	var scheduler, command Flags
	scheduler.Register(pflag.NewFlagSet("", pflag.ContinueOnError))
	command.RegisterProfiles(pflag.NewFlagSet("", pflag.ContinueOnError))
	for flags, want := range map[*Flags]bool{&scheduler: false, &command: true} {
		if loaded, err := flags.Load(); err != nil || loaded.Profiles[0].OthersUnknown != want {
			t.Errorf("got %+v and %v, want others unknown: %t", loaded.Profiles, err, want)
		}
	}
}
