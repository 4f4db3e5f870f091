package scenario

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/config"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
)

// tick is how often a scenario in memory looks at its cluster, on that cluster's clock.
const tick = 100 * time.Millisecond

// memory is a memcluster that takes Objects.
type memory struct {
	*memcluster.Cluster
	census
	kubelets    bool
	controllers []string // by kube-controller-manager's names
	profiles    []evaluator.Profile
	lastGood    map[string]*corev1.ConfigMap // by name
	created     int
	autoscaler  autoscaler
	nextScan    time.Time
}

// PlayInMemory runs the scenario on a memcluster, and returns the first step's failure. The same
// expectations must hold as in Play, but for those about ConfigMaps and Events, in which the sources of
// policies report. settings are the scheduler's, and builtin is the shipped policies.
func (s *Scenario) PlayInMemory(ctx context.Context, settings config.Config, builtin *evaluator.Bundle) error {
	m := &memory{controllers: s.Controllers, profiles: settings.Profiles, lastGood: map[string]*corev1.ConfigMap{}}
	m.kubelets = s.Kubelets
	policies, err := evaluator.Link([]*evaluator.Bundle{builtin}, settings.Profiles)
	if err != nil {
		return err
	}
	opts := memcluster.Options{Policies: policies, Start: time.Now(), Loop: loop.Options{
		Names: settings.Names(), VolumeTimeouts: settings.VolumeTimeouts,
		InitialBackoff: settings.InitialBackoff, MaxBackoff: settings.MaxBackoff,
		Evaluator: evaluator.Options{RecordChoice: true}, Moves: &loop.MoveOptions{Max: loop.DefaultMaxMoves},
	}}
	m.autoscaler.pools = s.Pools
	if opts.Loop.Autoscaler, err = s.autoscalerOptions(); err != nil {
		return err
	}
	if m.runs("persistentvolume-binder-controller") {
		opts.Controllers |= memcluster.VolumeBinder
	}
	if m.runs("resourceclaim-controller") {
		opts.Controllers |= memcluster.DeviceClaims
	}
	if m.runs("disruption-controller") && !s.Kubelets { // see keepReplicas
		opts.Lifecycle = &memcluster.Lifecycle{}
	}
	m.Cluster = memcluster.New(opts)
	m.Stuck = m.meetsWebhook
	for _, o := range s.Given {
		if err := m.create(ctx, o); err != nil {
			return fmt.Errorf("given: %w", err)
		}
	}
	for i, step := range s.Steps {
		if i == 0 || step.Restart {
			m.Restart()
		}
		if err := m.play(ctx, step); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

// autoscalerOptions reads those of the scenario's flags that are about an autoscaler.
func (s *Scenario) autoscalerOptions() (*autoscale.Options, error) {
	var flags autoscale.Flags
	set := pflag.NewFlagSet("scenario", pflag.ContinueOnError)
	set.ParseErrorsAllowlist.UnknownFlags = true
	flags.Register(set, "")
	if err := set.Parse(s.Flags); err != nil {
		return nil, err
	}
	opts, err := flags.Options()
	if opts != nil {
		opts.Name, opts.Namespace = SchedulerName, metav1.NamespaceSystem
	}
	return opts, err
}

func (m *memory) runs(controller string) bool { return slices.Contains(m.controllers, controller) }

func (m *memory) play(ctx context.Context, step Step) error {
	actions := actions{
		remove: m.remove, terminate: m.terminate, patch: m.patch, create: m.create,
		settle: func() { m.pass(ctx, settleTime) },
	}
	if err := actions.apply(ctx, step); err != nil {
		return err
	}
	// The first tick stands for the wait until a real scheduler is serving.
	m.pass(ctx, tick+time.Duration(step.Wait*float64(time.Second)))
	expectations := slices.DeleteFunc(slices.Clone(step.Expect), func(e Expectation) bool {
		return e.Object.kind() == "ConfigMap" || e.Object.kind() == "Event"
	})
	deadline := m.Now().Add(step.limit())
	for {
		err := checkAll(ctx, m, expectations)
		if err == nil || m.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		m.pass(ctx, tick)
	}
}

// pass lets time go by. As on the real cluster, terminating pods are removed unless they are labelled linger.
func (m *memory) pass(ctx context.Context, d time.Duration) {
	for end := m.Now().Add(d); m.Now().Before(end) && ctx.Err() == nil; {
		if m.kubelets {
			m.keepReplicas()
		}
		m.Run(ctx, tick)
		m.autoscale(ctx)
		for _, pod := range memcluster.List[*corev1.Pod](m.Cluster) {
			_, lingers := pod.Labels["linger"]
			if pod.DeletionTimestamp != nil && !lingers && len(pod.Finalizers) == 0 {
				m.Delete(pod)
			}
		}
	}
}

// meetsWebhook reports whether a write is a bind that a webhook must allow. No webhook answers in a scenario.
func (m *memory) meetsWebhook(w *memcluster.Write) bool {
	if w.Verb != memcluster.Bind {
		return false
	}
	onBindings := func(rule admissionv1.RuleWithOperations) bool { return slices.Contains(rule.Resources, "pods/binding") }
	for _, configuration := range memcluster.List[*admissionv1.ValidatingWebhookConfiguration](m.Cluster) {
		for _, webhook := range configuration.Webhooks {
			namespaces, err := metav1.LabelSelectorAsSelector(webhook.NamespaceSelector)
			selected := err == nil && namespaces.Matches(labels.Set{corev1.LabelMetadataName: w.Namespace})
			if selected && slices.ContainsFunc(webhook.Rules, onBindings) {
				return true
			}
		}
	}
	return false
}

func (m *memory) pod(_ context.Context, namespace, name string) (*corev1.Pod, error) {
	return memcluster.Get[*corev1.Pod](m.Cluster, namespace, name), nil
}

func (m *memory) pods(_ context.Context, selector string) ([]corev1.Pod, error) {
	parsed, err := labels.Parse(selector)
	if err != nil {
		return nil, err
	}
	var pods []corev1.Pod
	for _, pod := range memcluster.List[*corev1.Pod](m.Cluster) {
		if parsed.Matches(labels.Set(pod.Labels)) {
			pods = append(pods, *pod)
		}
	}
	return pods, nil
}

func (m *memory) hasEvent(_ context.Context, _ string, pod types.UID, reason string) (bool, error) {
	return slices.ContainsFunc(m.Events(), func(e memcluster.Event) bool {
		return e.Regarding == pod && e.Reason == reason
	}), nil
}
