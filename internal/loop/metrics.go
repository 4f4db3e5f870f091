package loop

import (
	"context"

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
	l.mover.census(&c)
	for _, state := range []queue.State{queue.Active, queue.Backoff, queue.Unschedulable, queue.Gated} {
		c.Pending[state.String()] = 0
		if l.leading { // a standby queues the same pods, and dashboards add the replicas up
			c.Pending[state.String()] = l.queue.Count(state)
		}
	}
	if !l.leading {
		return c
	}
	if l.autoscaler != nil {
		c.Autoscaled, c.NodeRequests, c.KeptNodes = l.autoscaler.Census()
	}
	for group := range l.queue.Groups() {
		if record, ordinary := group.Record.(*waitingPods); ordinary {
			if l.autoscaler == nil && record.wait.OnlyCustom() {
				c.Hidden += len(group.Members())
			}
			for _, key := range record.refusers {
				if l.opts.Metrics.InForce(key) {
					c.Refused[key] += len(group.Members())
				}
			}
		}
	}
	return c
}

func (l *Loop) moved(to queue.State, cause string) {
	if l.leading {
		l.opts.Metrics.Queued(to.String(), cause)
	}
}
