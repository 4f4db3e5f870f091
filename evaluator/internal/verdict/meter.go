package verdict

import (
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/result"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// meter times one run of a rule, on any number of nodes.
type meter struct {
	session *Session
	run     *Run
	rule    *link.Rule
	started time.Time
	cpu     cputime.Stopwatch // runs only in a session that is metered
}

// startMeter counts verdicts, and the time until stop is called.
func (s *Session) startMeter(r *Run, rule *link.Rule, verdicts int) meter {
	r.Stats.Verdicts += verdicts
	m := meter{session: s, run: r, rule: rule, started: time.Now()}
	if s.metered {
		m.cpu = cputime.Start()
	}
	return m
}

func (m meter) stop() {
	if m.session.metered {
		m.session.addCPU(m.run, m.rule, m.cpu.Stop())
	}
	m.run.Stats.Time += time.Since(m.started)
}

// dueForMetering reports whether Options.ObserveCPU is to be told of the session that begins now.
func (c *Cache) dueForMetering() bool {
	if c.Options.ObserveCPU == nil || time.Since(c.lastMetered) < c.Options.CPUSamplePause {
		return false
	}
	c.lastMetered = time.Now()
	return true
}

func (s *Session) addCPU(r *Run, rule *link.Rule, took time.Duration) {
	if !s.metered {
		return
	}
	kind := rule.Kind.String()
	for i := range s.times {
		if t := &s.times[i]; t.Policy == r.Name && t.Rule == kind {
			t.CPU += took
			return
		}
	}
	s.times = append(s.times, result.RuleTime{Source: r.Source, Policy: r.Name, Rule: kind, CPU: took})
}
