// Package apiclient makes the clients that talk to the API server.
package apiclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // the oidc provider of kubeconfigs, as in kubectl
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const userAgent = "policy-scheduler"

// Connection says how to reach the API server.
type Connection struct {
	Kubeconfig, Context, Master     string
	QPS                             float32
	Burst                           int
	ContentType, AcceptContentTypes string
	// Overrides is what kubectl's other flags, such as --as, lay over the kubeconfig.
	Overrides clientcmd.ConfigOverrides
}

// RegisterOverrides adds kubectl's connection flags to set, except --kubeconfig, --context and --namespace.
// Only the common ones show in the help.
func (c *Connection) RegisterOverrides(set *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.CurrentContext = clientcmd.FlagInfo{}
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	own := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&c.Overrides, own, names)
	shown := map[string]string{
		clientcmd.FlagImpersonate:  "`user` to impersonate; kubectl's other connection flags work too",
		clientcmd.FlagAuthInfoName: "`name` of the kubeconfig's user, in place of the context's",
		clientcmd.FlagClusterName:  "`name` of the kubeconfig's cluster, in place of the context's",
		clientcmd.FlagAPIServer:    "API server `URL`, in place of the kubeconfig's",
		clientcmd.FlagTimeout:      "`duration` after which a request is given up; 0 leaves that to the command",
	}
	own.VisitAll(func(flag *pflag.Flag) {
		flag.Usage, flag.Hidden = cmp.Or(shown[flag.Name], flag.Usage), shown[flag.Name] == ""
		set.AddFlag(flag)
	})
}

// Clients share one connection, and each has a rate limit of its own. That way
// reports do not slow binds, and the renewal of the lease waits for neither. At the
// server, the FlowSchema in deploy does the same for the lease.
type Clients struct {
	Server                                string
	Main, Status, Events, Lease, Policies kubernetes.Interface
}

func (c Connection) kubeconfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.Kubeconfig
	rules.MigrationRules = nil // these would write to the home folder
	overrides := c.Overrides
	overrides.CurrentContext = c.Context
	overrides.ClusterInfo.Server = cmp.Or(c.Master, overrides.ClusterInfo.Server)
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &overrides)
}

// Namespace returns the one that kubectl would use without -n, or "" if the kubeconfig cannot be loaded.
func (c Connection) Namespace() string {
	namespace, _, _ := c.kubeconfig().Namespace() // RESTConfig reports the error
	return namespace
}

// Contexts returns the names of the kubeconfig's contexts, or none if it cannot be loaded.
func (c Connection) Contexts() []string {
	config, _ := c.kubeconfig().RawConfig() // RESTConfig reports the error
	return slices.Sorted(maps.Keys(config.Contexts))
}

// RESTConfig uses the first of Kubeconfig, $KUBECONFIG, ~/.kube/config and the
// pod's service account.
func (c Connection) RESTConfig() (*rest.Config, error) {
	config, err := c.kubeconfig().ClientConfig()
	switch {
	case clientcmd.IsEmptyConfig(err) && c.Kubeconfig != "":
		return nil, fmt.Errorf("%s: the kubeconfig has no current context with a cluster", c.Kubeconfig)
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("no cluster is configured; pass --kubeconfig, set KUBECONFIG, or run in a pod")
	case err != nil:
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	config.QPS, config.Burst = c.QPS, c.Burst
	config.ContentType, config.AcceptContentTypes = c.ContentType, c.AcceptContentTypes
	if c.AcceptContentTypes == "" && c.ContentType == runtime.ContentTypeProtobuf {
		config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	}
	config.UserAgent = userAgent
	return config, nil
}

// Clients sends no request. The clients log when the server cannot be reached,
// which client-go's watches otherwise retry in silence.
func (c Connection) Clients(log *slog.Logger, adjust ...func(*rest.Config)) (Clients, error) {
	config, err := c.RESTConfig()
	if err != nil {
		return Clients{}, err
	}
	for _, change := range adjust {
		change(config)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return &outageLogger{next: next, log: log.With("server", config.Host), complain: rate.Sometimes{Interval: 10 * time.Second}}
	})
	shared, err := rest.HTTPClientFor(config)
	if err != nil {
		return Clients{}, fmt.Errorf("use the kubeconfig's credentials: %w", err)
	}
	clients := Clients{Server: config.Host}
	for _, client := range []*kubernetes.Interface{&clients.Main, &clients.Status, &clients.Events, &clients.Lease, &clients.Policies} {
		if *client, err = kubernetes.NewForConfigAndClient(config, shared); err != nil {
			return Clients{}, fmt.Errorf("create a client for %s: %w", config.Host, err)
		}
	}
	return clients, nil
}

// Reviewer returns a client that asks about the scheduler's own callers. It uses
// kubeconfig, or c's credentials if that is empty, and has a rate limit of its own.
func (c Connection) Reviewer(kubeconfig string, timeout time.Duration) (kubernetes.Interface, error) {
	if kubeconfig != "" {
		c.Kubeconfig = kubeconfig
		c.Context = ""
		c.Master = ""
	}
	config, err := c.RESTConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = 50
	config.Burst = 100
	config.Timeout = timeout
	return kubernetes.NewForConfig(config)
}

type outageLogger struct {
	next     http.RoundTripper
	log      *slog.Logger
	complain rate.Sometimes
	reported atomic.Bool
}

func (o *outageLogger) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := o.next.RoundTrip(request)
	switch {
	case err == nil:
		if o.reported.CompareAndSwap(true, false) {
			o.log.Info("The API server is reachable again")
		}
	case !errors.Is(request.Context().Err(), context.Canceled):
		o.complain.Do(func() {
			o.reported.Store(true)
			o.log.Error("Cannot reach the API server; still trying", "err", err)
		})
	}
	return response, err
}

// WrappedRoundTripper lets client-go find the transport underneath.
func (o *outageLogger) WrappedRoundTripper() http.RoundTripper { return o.next }
