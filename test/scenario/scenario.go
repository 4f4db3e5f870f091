// Package scenario judges a scheduler from the outside. It plays YAML files that change
// a cluster, real or in memory, and say what must follow; docs/maintainers/development.md
// describes their format.
package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// settleTime separates a change to another kind from the pod that follows it,
// because a scheduler's watches are not ordered with respect to each other.
const settleTime = 400 * time.Millisecond

// Scenario is the content of one scenario file.
type Scenario struct {
	About string `json:"about"`
	// ProjectOnly marks behaviour that kube-scheduler does not have.
	ProjectOnly bool `json:"projectOnly"`
	// Gates are feature gates to turn on in the control plane. They stand in for a newer release.
	Gates []string `json:"gates"`
	// Profile is merged into the scheduler's KubeSchedulerConfiguration profile.
	Profile map[string]any `json:"profile"`
	// Controllers are the kube-controller-manager controllers to run.
	Controllers []string `json:"controllers"`
	// Beside runs kube-scheduler too.
	Beside bool `json:"beside"`
	// Flags are added to the scheduler's.
	Flags []string `json:"flags"`
	// Pools are the nodes of which a stand-in for an autoscaler adds copies.
	Pools []Object `json:"pools"`
	// Kubelets makes each bound pod Running and Ready, unless it is labelled stuck.
	Kubelets bool `json:"kubelets"`
	// Given is created before the scheduler starts.
	Given []Object `json:"given"`
	Steps []Step   `json:"steps"`
}

// Step is a set of changes and what must follow. Its fields act in the order declared.
type Step struct {
	// Restart kills the scheduler and starts another.
	Restart bool `json:"restart"`
	// Delete removes objects at once; Terminate does so gracefully.
	Delete    []Object `json:"delete"`
	Terminate []Object `json:"terminate"`
	Patch     []Object `json:"patch"`
	Create    []Object `json:"create"`
	// Wait is in seconds, counted from when the scheduler is known to be serving.
	Wait float64 `json:"wait"`
	// Within is how many seconds the expectations may take to hold, if that is more than ExpectLimit.
	Within float64       `json:"within"`
	Expect []Expectation `json:"expect"`
}

func (s Step) limit() time.Duration {
	return max(ExpectLimit, time.Duration(s.Within*float64(time.Second)))
}

// Load reads a scenario file. It refuses unknown keys, and a scenario that could not fail.
func Load(path string) (*Scenario, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var s Scenario
	if err = yaml.UnmarshalStrict(text, &s); err == nil {
		err = s.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.Given = withCopies(s.Given)
	for i := range s.Steps {
		s.Steps[i].Create = withCopies(s.Steps[i].Create)
	}
	return &s, nil
}

// GateFlags returns the flags that turn the scenario's gates on, in any Kubernetes component.
func (s *Scenario) GateFlags() []string {
	var flags []string
	for _, gate := range s.Gates {
		flags = append(flags, "--feature-gates="+gate+"=true")
	}
	return flags
}

func (s *Scenario) validate() error {
	expectations := 0
	for i, step := range s.Steps {
		for _, e := range step.Expect {
			if err := e.validate(); err != nil {
				return fmt.Errorf("step %d: %w", i+1, err)
			}
			if e.Made != nil && !s.Kubelets {
				return fmt.Errorf("step %d: made needs kubelets", i+1)
			}
			expectations++
		}
	}
	if expectations == 0 {
		return errors.New("the scenario expects nothing")
	}
	return nil
}

// Play runs the scenario and returns the first step's failure. It calls start
// for a scheduler that serves SchedulerName, again at each restart, and kills
// every process before it returns. The objects stay until Cluster.Reset.
func (s *Scenario) Play(ctx context.Context, c *Cluster, start func() (*controlplane.Process, error)) error {
	if s.Kubelets {
		defer c.StartKubelets()()
	}
	for _, o := range s.Given {
		if err := c.Create(ctx, o); err != nil {
			return fmt.Errorf("given: %w", err)
		}
	}
	p := player{cluster: c, start: start}
	defer p.stop()
	if len(s.Pools) > 0 {
		scanning, stop := context.WithCancel(ctx)
		var scanner sync.WaitGroup
		scanner.Go(func() { (&autoscaler{pools: s.Pools}).runOn(scanning, c) })
		defer scanner.Wait()
		defer stop()
	}
	if len(s.Controllers) > 0 {
		var err error
		if p.controllers, err = c.StartControllers(s.Controllers...); err != nil {
			return err
		}
	}
	if s.Beside {
		peer, err := c.StartKubeScheduler()
		if err != nil {
			return err
		}
		defer peer.Kill()
		if err := c.WaitUntilServing(ctx, "default-scheduler", peer); err != nil {
			return err
		}
	}
	for i, step := range s.Steps {
		if err := p.play(ctx, step); err != nil {
			return fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	return nil
}

// player holds the processes of a scenario in progress.
type player struct {
	cluster                *Cluster
	start                  func() (*controlplane.Process, error)
	scheduler, controllers *controlplane.Process
	serving                bool // the current scheduler has been seen to work
}

func (p *player) play(ctx context.Context, step Step) (err error) {
	if p.scheduler == nil || step.Restart {
		p.scheduler.Kill()
		p.serving = false
		if p.scheduler, err = p.start(); err != nil {
			return err
		}
	}
	if err := p.change(ctx, step); err != nil {
		return err
	}
	// The changes race with the start on purpose. But a scheduler that is still
	// starting would pass any test that something does not happen.
	if !p.serving {
		if err := p.cluster.WaitUntilServing(ctx, SchedulerName, p.scheduler); err != nil {
			return err
		}
		p.serving = true
	}
	sleep(ctx, time.Duration(step.Wait*float64(time.Second)))
	needed := []*controlplane.Process{p.scheduler}
	if p.controllers != nil {
		needed = append(needed, p.controllers)
	}
	check := func(ctx context.Context) error { return checkAll(ctx, p.cluster, step.Expect) }
	return controlplane.Eventually(ctx, step.limit(), check, needed...)
}

func (p *player) change(ctx context.Context, step Step) error {
	c := p.cluster
	return actions{
		remove:    c.Delete,
		terminate: func(ctx context.Context, o Object) error { return c.delete(ctx, o, metav1.DeleteOptions{}) },
		patch:     c.Patch,
		create:    c.Create,
		settle:    func() { sleep(ctx, settleTime) },
	}.apply(ctx, step)
}

// actions are how one kind of cluster makes a step's changes.
type actions struct {
	remove, terminate, patch, create func(context.Context, Object) error
	settle                           func()
}

func (a actions) apply(ctx context.Context, step Step) error {
	unsettled := false
	for _, action := range []struct {
		objects []Object
		apply   func(context.Context, Object) error
	}{
		{step.Delete, a.remove},
		{step.Terminate, a.terminate},
		{step.Patch, a.patch},
		{step.Create, func(ctx context.Context, o Object) error {
			if unsettled && o.kind() == "Pod" {
				a.settle()
			}
			return a.create(ctx, o)
		}},
	} {
		for _, o := range action.objects {
			if err := action.apply(ctx, o); err != nil {
				return err
			}
			unsettled = o.kind() != "Pod"
		}
	}
	if unsettled {
		a.settle()
	}
	return nil
}

func (p *player) stop() {
	p.scheduler.Kill()
	p.controllers.Kill()
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
