package engine

import "time"

// PolicyStats is the engine's side of evaluator.PolicyStats, which documents the fields.
type PolicyStats struct {
	Profile, Policy       string
	Time                  time.Duration
	Verdicts, Evaluations int
	Refusals              int
	Errors                int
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
		r.stats.Profile = a.profile.Name
		r.stats.Policy = r.Name
		a.opts.Observe(r.stats)
	}
}

// The stages of a decision, named after kube-scheduler's extension points.
const (
	stageFilter     = "Filter"
	stageScore      = "Score"
	stagePostFilter = "PostFilter"
)

// stageEnded reports a stage that cannot fail, and returns when the next begins.
func (a *attempt) stageEnded(stage string, began time.Time) time.Time {
	if a.opts.ObserveStage == nil {
		return began
	}
	now := time.Now()
	a.opts.ObserveStage(a.profile.Name, stage, true, now.Sub(began))
	return now
}

// postFilterEnded reports the search for victims, which helped if it found a preemption.
func (a *attempt) postFilterEnded(found *Preemption, began time.Time) {
	if a.opts.ObserveStage != nil {
		a.opts.ObserveStage(a.profile.Name, stagePostFilter, found != nil, time.Since(began))
	}
}

// meter counts verdicts, and the time until the function that it returns is called.
func (r *run) meter(verdicts int) (stop func()) {
	started := time.Now()
	r.stats.Verdicts += verdicts
	return func() { r.stats.Time += time.Since(started) }
}
