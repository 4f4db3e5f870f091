package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/apiclient"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/kinds"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
	"github.com/policyscheduler/policy-scheduler/internal/live"
	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
)

// requestTimeout bounds the reading of one page of a list.
const requestTimeout = time.Minute

// worldFlags are the flags that simulate and explain share.
type worldFlags struct {
	paths      []string
	live       bool
	namespace  string
	report     report.Options
	seed       uint64
	now        string
	version    kubeversion.Version
	config     config.Flags
	policies   policyFlags
	autoscaler autoscale.Flags // registered only by the commands that use it
	set        *pflag.FlagSet
	// pendingOnly says that no pod that has a node will be judged, so those need not be kept whole.
	pendingOnly bool
	// overTime says that the input is a history, and not one instant.
	overTime bool
	// withAdmission reads from a cluster what new pods need, though there are no manifests.
	withAdmission bool
	revision      string
	everywhere    bool
}

func (f *worldFlags) register(set *pflag.FlagSet) {
	f.set, f.report.Format = set, report.Table
	set.StringArrayVarP(&f.paths, "filename", "f", nil, "`path` of a file, a folder (read with its sub-folders), or - for standard input, in place of a cluster; repeatable")
	set.BoolVar(&f.live, "live", false, "with -f, read the cluster too, and lay the files over it")
	set.StringVar(&f.revision, "revision", "", "use this `revision` of a recording's policies (default: its last)")
	set.StringVarP(&f.namespace, "namespace", "n", "",
		"`namespace` of a named pod, and of manifests that have none (default: with a cluster, the context's)")
	set.BoolVarP(&f.everywhere, "all-namespaces", "A", false, "look in every namespace, whatever -n says")
	set.VarP(&f.report.Format, "output", "o", "table, json, yaml or html")
	set.Uint64Var(&f.seed, "seed", 1, "`number` that decides between nodes with equal scores")
	set.StringVar(&f.now, "now", "", "the `time` that policies see, as in 2030-01-02T22:00:00Z (default: the present)")
	set.Var(&f.version, "kubernetes-version",
		"the `release` whose defaults policies follow, as in 1.36 (default: the server's, else the newest kubelet's, else 1.34)")

	f.config.RegisterProfiles(set)
	f.policies.registerForCommand(set)
	f.policies.prometheus.Register(set)
}

// loaded is a world, and what it takes to try other policies in it.
type loaded struct {
	simulate.World
	sources     source.Options
	settings    config.Config
	client      kubernetes.Interface // nil without a cluster
	scope       simulate.Scope
	progress    *report.Progress
	files       *manifest.Result // nil without -f
	recorded    *recorded        // nil unless -f names a recording
	feedServers feed.Servers
	timeouts    timeouts
}

// load reads the files, the cluster or both, and the policies. It prints warnings as they come.
func (f *worldFlags) load(ctx context.Context, std streams) (*loaded, error) {
	w, err := f.loadObjects(ctx, std)
	if err != nil {
		return nil, err
	}
	registry, err := source.Open(ctx, w.sources)
	if err != nil {
		return nil, err
	}
	w.Policies = registry.Current()
	report.Warnings(std.err, slices.Concat(registry.Problems(), w.Policies.Warnings()))
	if err := w.readFeeds(ctx, w.Policies, std); err != nil {
		return nil, err
	}
	if err := f.readPools(ctx, w, w.settings, w.client, std); err != nil {
		return nil, err
	}
	if !f.set.Changed("compare") { // a candidate may feed more kinds
		w.warnOfSkippedKinds(std)
	}
	return w, nil
}

// loadObjects is the part of load that finds the sources of the policies, and does not yet open them.
func (f *worldFlags) loadObjects(ctx context.Context, std streams) (*loaded, error) {
	w := &loaded{progress: report.NewProgress(std.err)}
	w.Progress, w.Options = w.progress.Step, f.policies.options()
	w.Options.ObserveTimeout = w.timeouts.add
	if err := f.readRecording(ctx, w, std); err != nil {
		return nil, err
	}
	now, err := f.clock()
	if err != nil {
		return nil, err
	}
	w.Options.Seed, w.Options.Now = f.seed, func() time.Time { return now }
	settings, err := f.config.Load()
	if err != nil {
		return nil, err
	}
	report.Warnings(std.err, settings.Warnings)

	if f.namespace != "" {
		if err := checkNamespace("--namespace", f.namespace); err != nil {
			return nil, err
		}
	}
	if !f.everywhere {
		w.scope.Only = f.namespace
	}

	var server cluster
	var connection *apiclient.Connection
	if len(f.paths) == 0 && w.recorded == nil || f.live {
		if server, err = connect(settings.Connection, requestTimeout); err != nil {
			return nil, fmt.Errorf("%w; to do without a cluster, name the input with -f", err)
		}
		w.scope.First = settings.Connection.Namespace()
		connection = &settings.Connection
	}
	if w.feedServers, err = feedServers(connection, f.policies.prometheus); err != nil {
		return nil, err
	}
	if f.now != "" && w.feedServers.Prometheus != nil {
		w.feedServers.Prometheus.At = now
	}
	for _, name := range []string{"kubeconfig", "context", "server", "cluster", "user", "as"} {
		if server.client == nil && f.set.Changed(name) {
			report.Warnings(std.err, []string{"--" + name + " is ignored, because -f reads only files; add --live to read the cluster too"})
		}
	}
	if w.sources, err = f.policies.sourceOptions(settings.Profiles, server.client); err != nil {
		return nil, err
	}
	if err := f.useRecordedPolicies(w); err != nil {
		return nil, err
	}
	w.Objects, err = f.readObjects(ctx, server.client, w, std)
	if err != nil {
		return nil, err
	}
	w.KubernetesVersion, w.settings, w.client = f.version, settings, server.client
	saveMemoryIfLarge(w.Objects)
	for _, object := range w.Objects {
		if configMap, ok := object.(*corev1.ConfigMap); ok && f.policies.configMaps && configmap.IsSource(configMap) {
			w.sources.ConfigMapObjects = append(w.sources.ConfigMapObjects, configMap)
		}
	}
	if server.client != nil {
		if err := server.findPolicies(ctx, &w.sources, f.set, std.err); err != nil {
			return nil, err
		}
	}
	return w, nil
}

// saveMemoryIfLarge collects garbage sooner in a large cluster. Go lets the heap
// double by default, though here nearly all of it is objects that stay to the end.
func saveMemoryIfLarge(objects []runtime.Object) {
	const large, growthPercent = 50_000, 50
	if len(objects) >= large && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}

// clock returns one moment for the whole run, so that no two pods or policy sets see different times.
func (f *worldFlags) clock() (time.Time, error) {
	if f.now == "" {
		return time.Now(), nil
	}
	now, err := time.Parse(time.RFC3339, f.now)
	if err != nil {
		return now, fmt.Errorf("--now: %q is not a time with a zone, such as 2030-01-02T22:00:00Z or 2030-01-02T23:00:00+01:00", f.now)
	}
	return now, nil
}

func connect(connection apiclient.Connection, timeout time.Duration) (cluster, error) {
	rest, err := connection.RESTConfig()
	if err != nil {
		return cluster{}, err
	}
	rest.Timeout = cmp.Or(rest.Timeout, timeout)
	client, err := kubernetes.NewForConfig(rest)
	if err != nil {
		return cluster{}, err
	}
	return cluster{client: client, server: rest.Host}, nil
}

func (f *worldFlags) readObjects(ctx context.Context, client kubernetes.Interface, w *loaded, std streams) ([]runtime.Object, error) {
	var objects []runtime.Object
	if w.recorded != nil {
		objects = w.recorded.state.Objects
	}
	if client != nil {
		w.progress.Begin("Reading the cluster")
		var err error
		if objects, err = live.Read(ctx, client); err == nil && (len(f.paths) > 0 || f.withAdmission) {
			var classes []runtime.Object
			classes, err = live.ReadAdmission(ctx, client)
			objects = append(objects, classes...)
		}
		w.progress.Clear()
		if err != nil {
			return nil, fmt.Errorf("read the cluster: %w", err)
		}
		f.defaultToServerVersion(ctx, client, std)
	}
	if len(f.paths) == 0 {
		return objects, nil
	}
	// The namespaces that a snapshot has made up are made up again, unless the files have them.
	objects = slices.DeleteFunc(objects, func(o runtime.Object) bool {
		namespace, ok := o.(*corev1.Namespace)
		return ok && w.Gaps.Namespaces[namespace.Name]
	})
	options := manifest.Options{Stdin: std.in, Live: objects, WholeCluster: client != nil, KubernetesVersion: f.version}
	options.Namespace = cmp.Or(f.namespace, w.scope.First)
	if !f.overTime {
		options.Now, options.Rollouts = w.Options.Now(), true
	}
	if f.pendingOnly {
		options.Slim = func(pod *corev1.Pod) {
			class := pod.Spec.PriorityClassName // a quota's scope may name it
			evaluator.Slim(pod, false)
			pod.Spec.PriorityClassName = class
		}
	}
	input, err := options.Load(f.paths)
	if err != nil {
		return nil, err
	}
	skipped := input.Skipped() // see warnOfSkippedKinds
	report.Warnings(std.err, slices.DeleteFunc(slices.Clone(input.Warnings), func(line string) bool { return line == skipped }))
	w.files = input
	w.LeftOut, w.Rollouts, w.After = input.LeftOut, input.Rollouts, input.After
	w.Uncreated, w.Demands = input.Uncreated, input.Demands
	w.Gaps.Namespaces, w.Gaps.Defined = input.AssumedNamespaces, input.DefinedKinds()
	w.Gaps.Any = w.Gaps.Any || client == nil && w.recorded == nil
	return input.Objects, nil
}

// defaultToServerVersion gives --kubernetes-version its value if the user has not.
func (f *worldFlags) defaultToServerVersion(ctx context.Context, client kubernetes.Interface, std streams) {
	if f.set.Changed("kubernetes-version") {
		return
	}
	var err error
	f.version, err = kinds.ServerVersion(ctx, client)
	if err != nil {
		const format = "cannot read the server's version, so policies follow the newest kubelet; set --kubernetes-version: %v"
		report.Warnings(std.err, []string{fmt.Sprintf(format, err)})
	}
}

// pod finds the pod that the user named or else, if it is plain which is meant, the pending one.
// For a workload that the files change, that is the first pod of its rollout, which then takes the rollout's place.
func (w *loaded) pod(ref, howToName string) (*corev1.Pod, error) {
	var objects []runtime.Object
	for _, next := range w.NextPods() {
		objects = append(objects, next)
	}
	pod, err := w.podAmong(append(objects, w.Objects...), ref, howToName)
	if err == nil {
		w.Preview(pod)
	}
	return pod, err
}

func (w *loaded) podAmong(objects []runtime.Object, ref, howToName string) (*corev1.Pod, error) {
	if ref != "" {
		return simulate.Find(objects, ref, w.scope)
	}
	objects = slices.DeleteFunc(objects, func(o runtime.Object) bool {
		return w.scope.Only != "" && o.(metav1.Object).GetNamespace() != w.scope.Only
	})
	// A pod that no server has stored is meant before any that waits in the cluster.
	written := slices.DeleteFunc(slices.Clone(objects), func(o runtime.Object) bool { return o.(metav1.Object).GetResourceVersion() != "" })
	if pod, err := simulate.OnlyPending(written); err == nil {
		return pod, nil
	}
	pod, err := simulate.OnlyPending(objects)
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, howToName)
	}
	return pod, nil
}

// needs returns an error if a flag is given without the one that gives it meaning.
func needs(set *pflag.FlagSet, flag, other string) error {
	if set.Changed(flag) && !set.Changed(other) {
		return errors.New("--" + flag + " needs --" + other)
	}
	return nil
}

func printed(err error) error {
	if err != nil {
		return failureError{fmt.Errorf("print the result: %w", err)}
	}
	return nil
}
