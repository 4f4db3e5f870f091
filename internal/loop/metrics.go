package loop

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/metrics"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// Census waits for the loop to count what it holds. Any goroutine may call it.
func (l *Loop) Census(ctx context.Context) (metrics.Census, error) {
	answer := make(chan metrics.Census, 1)
	l.inbox.post(func() {
		if ctx.Err() == nil {
			answer <- l.census()
		}
	})
	select {
	case census := <-answer:
		return census, nil
	case <-ctx.Done():
		return metrics.Census{}, ctx.Err()
	}
}

func (l *Loop) census() metrics.Census {
	c := metrics.Census{Pending: map[string]int{}, Refused: map[metrics.PolicyKey]int{}}
	c.Assumed, c.Reservations, c.Nominated = l.state.Held()
	for _, state := range []queue.State{queue.Active, queue.Backoff, queue.Unschedulable, queue.Gated} {
		c.Pending[state.String()] = 0
		if l.leading { // a standby queues the same pods, and dashboards add the replicas up
			c.Pending[state.String()] = l.queue.Count(state)
		}
	}
	if !l.leading {
		return c
	}
	for group := range l.queue.Groups() {
		if record, ordinary := group.Record.(*waitingPods); ordinary {
			for _, key := range record.refusers {
				if l.opts.Metrics.InForce(key) {
					c.Refused[key] += len(group.Members())
				}
			}
		}
	}
	return c
}

// meteredOptions returns the evaluator's options, with the hooks that reports and metrics need.
func (l *Loop) meteredOptions() evaluator.Options {
	opts := l.opts.Evaluator
	opts.ObserveBreaker = l.reportBreaker
	if l.opts.Metrics == nil {
		return opts
	}
	opts.Observe = func(stats evaluator.PolicyStats) {
		l.opts.Metrics.PolicyRan(stats)
		if stats.Refusals > 0 && l.deciding {
			l.refusers = append(l.refusers, metrics.PolicyKey{Profile: stats.Profile, Policy: stats.Policy})
		}
	}
	opts.ObserveStage = func(profile, stage string, helped bool, took time.Duration) {
		status := metrics.StageUnschedulable
		if helped {
			status = metrics.StageSuccess
		}
		l.opts.Metrics.Stage(profile, stage, status, took)
	}
	return opts
}

// decide also notes when the attempt began, and which policies refused nodes.
func (l *Loop) decide(ctx context.Context, pod *corev1.Pod) evaluator.Decision {
	l.attemptBegan = l.now()
	l.refusers = l.refusers[:0]
	l.deciding = true
	decision := l.evaluator.Prefer(ctx, pod, l.opts.Preferred[pod.UID])
	l.deciding = false
	if decision.Gang == nil {
		l.opts.Metrics.Decided(l.now().Sub(l.attemptBegan))
	}
	return decision
}

func (l *Loop) moved(to queue.State, cause string) {
	if l.leading {
		l.opts.Metrics.Queued(to.String(), cause)
	}
}

// attemptEnded records the attempt that began at began.
func (l *Loop) attemptEnded(pod *corev1.Pod, result metrics.Result, began time.Time) {
	l.opts.Metrics.Attempted(pod.Spec.SchedulerName, result, l.now().Sub(began))
}

// stageEnded records a placement's current stage, and starts the clock for its next.
func (l *Loop) stageEnded(p *placement, status string) {
	now := l.now()
	if p.stage != "" {
		l.opts.Metrics.Stage(p.pod.Spec.SchedulerName, p.stage, status, now.Sub(p.stageBegan))
	}
	p.stageBegan = now
}
