package engine

import "time"

// PolicyStats is one policy's part in one decision.
type PolicyStats struct {
	Profile, Policy string
	Time            time.Duration
	// Verdicts were needed: one for each node and rule, and one for each rule that sees only the pod.
	// Evaluations of them ran a rule; the others came from the cache.
	Verdicts, Evaluations int
	// Refusals is the number of nodes that it was the first to refuse.
	Refusals int
	// Errors is the number of its rules that failed.
	Errors int
}

// observe reports every policy that was asked about the pod.
func (a *attempt) observe() {
	if a.opts.Observe == nil {
		return
	}
	for _, r := range a.refused {
		r.run.stats.Refusals++
	}
	for _, e := range a.excluded {
		e.run.stats.Refusals += e.nodes
	}
	for _, r := range a.asked {
		r.stats.Profile, r.stats.Policy = a.profile.Name, r.Name
		a.opts.Observe(r.stats)
	}
}

// stageEnded reports a stage of the decision, and returns when the next begins.
func (a *attempt) stageEnded(stage string, helped bool, began time.Time) time.Time {
	if a.opts.ObserveStage == nil {
		return began
	}
	now := time.Now()
	a.opts.ObserveStage(a.profile.Name, stage, helped, now.Sub(began))
	return now
}

// meter counts verdicts, and the time until the function that it returns is called.
func (r *run) meter(verdicts int) (stop func()) {
	started := time.Now()
	r.stats.Verdicts += verdicts
	return func() { r.stats.Time += time.Since(started) }
}
