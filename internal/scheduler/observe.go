package scheduler

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// Loaded reports whether the cluster's state and the policies have been read. Any goroutine may call it.
func (s *Scheduler) Loaded() bool { return s.loaded.Load() }

// Pods returns the cluster's pods, read-only. Any goroutine may call it.
func (s *Scheduler) Pods() []*corev1.Pod {
	store := s.pods.Load()
	if store == nil {
		return nil
	}
	var pods []*corev1.Pod
	for _, object := range (*store).List() {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}

// Census waits for the loop to count what it holds. Any goroutine may call it.
func (s *Scheduler) Census(ctx context.Context) (metrics.Census, error) {
	answer := make(chan metrics.Census, 1)
	s.inbox.post(func() {
		if ctx.Err() == nil {
			answer <- s.census()
		}
	})
	select {
	case census := <-answer:
		return census, nil
	case <-ctx.Done():
		return metrics.Census{}, ctx.Err()
	}
}

func (s *Scheduler) census() metrics.Census {
	c := metrics.Census{Pending: map[string]int{}, Refused: map[metrics.PolicyKey]int{}}
	c.Assumed, c.Reservations, c.Nominated = s.state.Held()
	for _, state := range []queue.State{queue.Active, queue.Backoff, queue.Unschedulable, queue.Gated} {
		c.Pending[state.String()] = 0
		if s.leading { // a standby queues the same pods, and dashboards add the replicas up
			c.Pending[state.String()] = s.queue.Count(state)
		}
	}
	for group := range s.queue.Groups() {
		if record, ordinary := group.Refusal.(*sleep); ordinary {
			for _, key := range record.refusers {
				if s.opts.Metrics.InForce(key) {
					c.Refused[key] += len(group.Members())
				}
			}
		}
	}
	return c
}

// meteredOptions returns the evaluator's options, with the hooks that metrics need.
func (s *Scheduler) meteredOptions() evaluator.Options {
	opts := s.opts.Evaluator
	if s.opts.Metrics == nil {
		return opts
	}
	opts.Observe = func(stats evaluator.PolicyStats) {
		s.opts.Metrics.PolicyRan(stats)
		if stats.Refusals > 0 && s.deciding {
			s.refusers = append(s.refusers, metrics.PolicyKey{Profile: stats.Profile, Policy: stats.Policy})
		}
	}
	opts.ObserveStage = func(profile, stage string, helped bool, took time.Duration) {
		status := metrics.StageUnschedulable
		if helped {
			status = metrics.StageSuccess
		}
		s.opts.Metrics.Stage(profile, stage, status, took)
	}
	return opts
}

// decide also notes when the attempt began, and which policies refused nodes.
func (s *Scheduler) decide(ctx context.Context, pod *corev1.Pod) evaluator.Decision {
	s.began, s.refusers, s.deciding = s.now(), s.refusers[:0], true
	decision := s.evaluator.Decide(ctx, pod)
	s.deciding = false
	if decision.Gang == nil {
		s.opts.Metrics.Decided(s.now().Sub(s.began))
	}
	return decision
}

func (s *Scheduler) moved(to queue.State, cause string) {
	if s.leading {
		s.opts.Metrics.Queued(to.String(), cause)
	}
}

// attemptEnded records the attempt that began at began.
func (s *Scheduler) attemptEnded(pod *corev1.Pod, result metrics.Result, began time.Time) {
	s.opts.Metrics.Attempted(pod.Spec.SchedulerName, result, s.now().Sub(began))
}

// stageEnded records a placement's present stage, and starts the clock for its next.
func (s *Scheduler) stageEnded(p *placement, status string) {
	now := s.now()
	if p.stage != "" {
		s.opts.Metrics.Stage(p.pod.Spec.SchedulerName, p.stage, status, now.Sub(p.stageBegan))
	}
	p.stageBegan = now
}
