package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/election"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/kube"
	"github.com/policyscheduler/policy-scheduler/internal/logging"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/nominee"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
	"github.com/policyscheduler/policy-scheduler/internal/source"
	"github.com/policyscheduler/policy-scheduler/internal/version"
)

const serveHelp = `Schedule Kubernetes pods by Rego and CEL policies that can be edited while it runs.

With no command, it schedules pods until it is stopped. Every flag of kube-scheduler is known.
Those not listed here give a warning or an error that says why.

Exit status: 0 on success, 1 on a failure while scheduling, 2 on bad input or usage.`

const serveExamples = `  # Schedule the pods that have "schedulerName: policy-scheduler", in kubectl's current cluster.
  policy-scheduler --leader-elect=false

  # Add your own policies. Edits take effect within a second.
  policy-scheduler --kubeconfig admin.conf --policy-dir ./my-policies

  # Write nothing, and log which of the cluster's binds those policies would have refused.
  policy-scheduler --shadow --policy-dir ./my-policies

  # See where pods would go, without a cluster.
  policy-scheduler simulate -f cluster.yaml --policy-dir ./my-policies`

// stuckLeaderGrace is how long past its lease a leader may live on before /healthz fails.
const stuckLeaderGrace = 20 * time.Second

type serveFlags struct {
	config.Flags
	policies   policyFlags
	record     recordFlags
	autoscaler autoscale.Flags
	writeTo    string
	version    string
	shadow     bool
	maxMoves   int
}

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     program,
		Long:    serveHelp,
		Example: serveExamples,
		Args:    noServeArguments,
	}
	var flags serveFlags
	set := flagsOf(cmd)
	flags.policies.register(set)
	flags.policies.prometheus.Register(set)
	flags.Register(set)
	set.BoolVar(&flags.shadow, "shadow", false,
		"write nothing, and report where the policies differ from what other schedulers do")
	registerMaxMoves(set, &flags.maxMoves)
	flags.record.register(set)
	flags.autoscaler.Register(set, "have an autoscaler buy and keep the nodes that the policies need")
	set.StringVar(&flags.writeTo, "write-config-to", "",
		"write the settings in force to a `file`, as a KubeSchedulerConfiguration, and exit")
	set.StringVar(&flags.version, "version", "false", "print the version and exit")
	set.Lookup("version").NoOptDefVal = "true"
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return runServe(cmd.Context(), &flags, streamsOf(cmd))
	}
	return cmd
}

func noServeArguments(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case cmd.Flags().NFlag() == 0 || len(similarCommands(cmd, args[0])) > 0:
		return unknownCommand(cmd, args[0])
	}
	return fmt.Errorf("unexpected argument %q; a command goes before its flags, and a switch is set as --flag=false", args[0])
}

// runServe schedules until ctx ends or the process is told to stop.
func runServe(ctx context.Context, flags *serveFlags, std streams) error {
	if flags.version != "false" {
		return printVersion(flags.version, std)
	}
	settings, err := flags.Load()
	if err != nil {
		return err
	}
	if autoscaler, err := flags.autoscaler.Options(); err != nil {
		return err
	} else if autoscaler == nil && len(flags.autoscaler.PoolLabels) > 0 {
		return errors.New("--pool-label needs --autoscaler")
	}
	if flags.writeTo != "" {
		return writeConfig(flags.writeTo, flags.Effective(settings))
	}
	settings.Shadow = flags.shadow
	log := settings.Logging.Logger(std.err)
	err = serve(ctx, settings, flags, log)
	if err != nil && settings.Logging.Format == logging.JSON {
		log.Error("Exiting", "err", err)
		return loggedError{err}
	}
	return err
}

func printVersion(style string, std streams) error {
	if style != "true" && style != "raw" {
		return fmt.Errorf("--version: %q is not supported; the version is set when the program is built", style)
	}
	_, err := fmt.Fprintln(std.out, program, version.Version)
	return err
}

func writeConfig(path string, effective *schedulerv1.KubeSchedulerConfiguration) error {
	text, err := yaml.Marshal(effective)
	if err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		return fmt.Errorf("--write-config-to: %w", err)
	}
	return nil
}

func serve(ctx context.Context, settings config.Config, flags *serveFlags, log *slog.Logger) error {
	ctx, restore := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer restore()
	context.AfterFunc(ctx, restore) // a second signal ends the process at once
	s, err := newServer(ctx, settings, flags, log)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	closePorts, err := s.openPorts(ctx, settings, flags.Effective(settings))
	if err != nil {
		return err
	}
	defer closePorts()
	if s.recorder != nil {
		stop := start(ctx, s.recorder.Run)
		defer func() { _ = stop() }() // the recorder logs its own failure
	}
	run := s.run
	if settings.Shadow {
		run = s.runShadow
	}
	if err := run(ctx); err != nil {
		return failureError{err}
	}
	return nil
}

// server is the live scheduler's parts.
type server struct {
	log        *slog.Logger
	policies   *source.Registry
	feeds      *feed.Readers
	binder     *binder.Binder // nil in shadow mode
	scheduler  *kube.Scheduler
	recorder   *recording.Recorder // nil without --record
	autoscaler *autoscale.Client   // nil without --autoscaler
	election   election.Options
	metrics    *metrics.Metrics // nil if no port is open
	leading    atomic.Bool
	stopping   chan struct{}
}

func newServer(ctx context.Context, settings config.Config, flags *serveFlags, log *slog.Logger) (*server, error) {
	policies := &flags.policies
	settings.Logging.CaptureKlog(log)
	for _, warning := range settings.Warnings {
		log.Warn("Configuration warning", "warning", warning)
	}
	if err := checkMaxMoves(flags.maxMoves); err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	host = cmp.Or(host, "unknown")
	instance := settings.Names()[0] + "-" + host
	s := &server{log: log, stopping: make(chan struct{})}
	if settings.Serving.Enabled() {
		s.metrics = metrics.New(settings.Names())
	}
	fence := &election.Fence{}
	clients, connectErr := settings.Connection.Clients(log, func(c *rest.Config) {
		c.Dial = fence.Dial
		c.Wrap(s.metrics.Transport)
	})
	sources, err := policies.sourceOptions(settings.Profiles, clients.Policies)
	if err != nil {
		return nil, err
	}
	sources.Log = log
	if sources.ConfigMaps != nil {
		sources.ConfigMaps.Follow = true
	}
	registry, err := source.Open(ctx, sources)
	if err := cmp.Or(err, connectErr); err != nil { // a broken folder is reported even without a cluster
		return nil, err
	}
	options := policies.options()
	options.Seed = rand.Uint64()

	s.policies = registry
	loopOptions := loop.Options{
		Names: settings.Names(), Evaluator: options, Metrics: s.metrics,
		PolicyFailed: registry.PolicyFailed, RuleCostly: registry.RuleCostly,
		InitialBackoff: settings.InitialBackoff, MaxBackoff: settings.MaxBackoff, VolumeTimeouts: settings.VolumeTimeouts, Log: log,
		Moves: &loop.MoveOptions{Max: flags.maxMoves, Evicting: func(pod *corev1.Pod) { s.recorder.Moving(pod) }},
	}
	if loopOptions.Autoscaler, s.autoscaler, err = flags.connectAutoscaler(ctx, settings, clients.Status,
		log); err != nil {
		return nil, err
	}
	attrs := []any{"schedulerName", strings.Join(settings.Names(), ","), "server", clients.Server, "version", version.Version}
	if settings.Shadow {
		s.scheduler = kube.NewShadow(clients.Main, loopOptions)
		attrs = append(attrs, "shadow", true)
	} else {
		namespace, owner := flags.home()
		s.binder = binder.New(clients.Main, binder.Options{
			Instance: instance, EventClient: clients.Events, StatusClient: clients.Status, Log: log,
			Moves: types.NamespacedName{Namespace: namespace, Name: settings.Election.ResourceName + "-moves"},
		})
		loopOptions.Nominees = &nominee.Options{Name: settings.Names()[0], Namespace: namespace, Owner: owner, Writer: s.binder}
		s.scheduler = kube.New(clients.Main, s.binder, loopOptions)
	}
	if s.recorder, err = flags.record.open(flags.Effective(settings), log); err != nil {
		return nil, err
	} else if s.recorder != nil {
		s.scheduler.RecordWith(s.recorder)
		s.metrics.WatchRecording(s.recorder.Active)
	}
	if err := s.addFeeds(settings.Connection, policies.prometheus); err != nil {
		return nil, err
	}
	if sources.ConfigMaps == nil {
		s.feeds.SetPolicies(registry.Current())
		attrs = append(attrs, "revision", registry.Current().Revision())
	} else { // the scheduler decides nothing until Watch has read them
		sources.ConfigMaps.Events = s.binder
		if !settings.Shadow {
			sources.ConfigMaps.Record = settings.Election.ResourceName + "-filters"
		}
		attrs = append(attrs, "policyNamespace", sources.ConfigMaps.Namespace)
	}
	s.election = election.Options{
		Client: clients.Lease, Lease: settings.Election, Identity: host + "_" + string(uuid.NewUUID()), Log: log, Lead: s.lead,
		Fence: fence, Watchdog: leaderelection.NewLeaderHealthzAdaptor(stuckLeaderGrace),
	}
	log.Info("Starting", attrs...)
	return s, nil
}

func (s *server) lead() {
	s.leading.Store(true)
	s.policies.SetLeading(true)
	if s.election.Lease.LeaderElect {
		s.scheduler.TakeOver()
	} else {
		s.scheduler.Lead()
	}
}

// run stops the parts in order: decisions, then the binds already decided and
// the stored policies, and only then the lease, so that a successor starts from what we wrote.
func (s *server) run(ctx context.Context) error {
	deciding, stopDeciding := context.WithCancel(ctx)
	defer stopDeciding()
	context.AfterFunc(deciding, func() { close(s.stopping) })
	stopElection := start(ctx, func(ctx context.Context) error {
		if !s.election.Lease.LeaderElect {
			s.lead()
			return nil
		}
		// A replica that cannot place pods yet leaves the lease to one that can.
		loaded := func(context.Context) (bool, error) { return s.scheduler.Loaded(), nil }
		if wait.PollUntilContextCancel(deciding, 20*time.Millisecond, true, loaded) != nil {
			return nil
		}
		// One that holds every pod back leads only as a last resort, to tell the pods why.
		if election.AwaitTurn(deciding, s.election, func() bool { return s.policies.Stats().Held }) != nil {
			return nil
		}
		err := election.Run(ctx, s.election)
		s.binder.Abort()
		s.leading.Store(false)
		s.policies.SetLeading(false)
		stopDeciding()
		return err
	})
	stopBinder := start(ctx, s.binder.Run)
	var watching sync.WaitGroup
	watching.Go(func() { s.followPolicies(deciding) })
	if s.autoscaler != nil {
		watching.Go(func() { s.autoscaler.Run(deciding) })
		defer s.autoscaler.Wait()
	}

	err := s.scheduler.Run(deciding)
	if deciding.Err() != nil && errors.Is(err, context.Canceled) {
		err = nil
	}
	stopDeciding()
	s.log.Info("Stopping", "unfinishedBinds", s.binder.Backlog())
	err = errors.Join(err, stopBinder())
	watching.Wait()
	return errors.Join(err, stopElection())
}

// runShadow is run for a replica that never leads, and so has no lease, no binder and no stored policies to look after.
func (s *server) runShadow(ctx context.Context) error {
	context.AfterFunc(ctx, func() { close(s.stopping) })
	var watching sync.WaitGroup
	watching.Go(func() { s.followPolicies(ctx) })
	err := s.scheduler.Run(ctx)
	s.log.Info("Stopping")
	watching.Wait()
	return err
}

// start runs part in the background, beyond the end of ctx. The function that
// it returns ends part's context, waits for it and gives its error.
func start(ctx context.Context, part func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() { result <- part(ctx) }()
	return func() error {
		cancel()
		return <-result
	}
}
