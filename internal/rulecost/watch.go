package rulecost

import (
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// SamplePause is the evaluator.Options.CPUSamplePause for a Watch. It keeps the metering near 1% of a busy loop.
const SamplePause = 10 * time.Millisecond

const (
	// costlyRatio is how many times the rest a rule must take.
	costlyRatio = 10
	// costlyForOnePod keeps a rule from counting as costly only because the others have little to do.
	costlyForOnePod = time.Millisecond
	// A window ends once it has this many pods and this much CPU time.
	windowPods, windowCPU = 10, 100 * time.Millisecond
)

// ruleName identifies a rule.
type ruleName struct{ policy, rule string }

// Watch finds the rules of a running scheduler that take over ten times the CPU time of the rest. It takes two windows
// in a row, since the first pod after an edit fills the caches. One goroutine owns it.
type Watch struct {
	// Costly is called at the end of each window in which that holds.
	Costly func(set *evaluator.PolicySet, policy, rule string, ratio float64)

	set      *evaluator.PolicySet
	pods     int
	total    time.Duration
	own      map[ruleName]usage // the rules that are not shipped
	suspects map[ruleName]bool  // the costly ones of the last window
}

type usage struct {
	cpu  time.Duration
	pods int
}

// Add takes the times of one pod, under a set of policies.
func (w *Watch) Add(set *evaluator.PolicySet, times []evaluator.RuleTime) {
	if set != w.set || w.own == nil {
		*w = Watch{Costly: w.Costly, set: set, own: map[ruleName]usage{}}
	}
	w.pods++
	for _, t := range times {
		w.total += t.CPU
		if name := (ruleName{t.Policy, t.Rule}); t.Source != shippedSource {
			w.own[name] = usage{w.own[name].cpu + t.CPU, w.own[name].pods + 1}
		}
	}
	if w.pods >= windowPods && w.total >= windowCPU {
		w.endWindow()
	}
}

// endWindow leaves all slow rules out of the rest, so that they do not hide each other.
func (w *Watch) endWindow() {
	rest := w.total
	for name, used := range w.own {
		if used.cpu >= costlyForOnePod*time.Duration(used.pods) {
			rest -= used.cpu
		} else {
			delete(w.own, name)
		}
	}
	costly := map[ruleName]bool{}
	for name, used := range w.own {
		costly[name] = rest > 0 && used.cpu > costlyRatio*rest
		if costly[name] && w.suspects[name] {
			w.Costly(w.set, name.policy, name.rule, float64(used.cpu)/float64(rest))
		}
	}
	w.suspects, w.pods, w.total = costly, 0, 0
	clear(w.own)
}
