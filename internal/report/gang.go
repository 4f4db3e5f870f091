package report

import (
	"fmt"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// gangFacts describes a pod's gang, its domain and its hold.
func gangFacts(g *simulate.Gang) []fact {
	has := plural(g.Placed-g.Succeeded, "other") + " on nodes"
	if g.Succeeded > 0 {
		has += fmt.Sprintf(" and %d that succeeded", g.Succeeded)
	}
	state := "it does not hold this pod back"
	if g.Waits {
		state = "this pod waits for it"
	}
	facts := []fact{{"Gang", fmt.Sprintf("%s needs %s, and has %s; %s", g.Name, plural(g.Min, "member"), has, state)}}
	switch {
	case g.Chosen != "":
		facts = append(facts, fact{"Domain", g.Chosen + ", chosen for the whole gang"})
	case g.Domain != "":
		facts = append(facts, fact{"Domain", g.Within + "=" + g.Domain + ", where the gang's other members are"})
	case g.Within != "":
		facts = append(facts, fact{"Domain", "none yet; all members must share one value of " + g.Within})
	}
	if g.HeldNode != "" {
		facts = append(facts, fact{"Hold", "on " + g.HeldNode + ", until running pods have ended"})
	}
	return facts
}
