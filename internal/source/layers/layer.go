package layers

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Layer is one source. The Registry's lock guards it. Its newest content is in one of three states:
//
//	in force   good is that content
//	broken     it cannot be read or compiled or fails a test, and only an edit can mend it
//	waiting    it compiles but does not link, and another source's change may mend it
//
// In the last two, good is the content that was last in force. Only a peer may have none.
type Layer struct {
	name string
	slot int  // the index of its Kind
	peer bool // see Edit.AddPeer

	good     *Content
	waiting  *Content
	fallback *Content // was good elsewhere or earlier, and takes good's place if it links
	data     dataKeys // of the newest content

	failure        string // why the newest content is not in force
	restoreProblem string // why a fallback could not be used
	revision       string // of the set that good came into force with
	changes        string // the files in which good differs from the content before it

	arrival int  // orders the layers' newest contents
	loading bool // newer files are being compiled, so the fields above describe earlier ones
	leaving bool // the source has gone
	awaited bool // see Edit.Await

	edits []time.Time // when it changed, since its newest content was last in force
}

// begin drops content that a newer one supersedes, and returns the best to compile from.
func (l *Layer) begin() *Content {
	previous := cmp.Or(l.waiting, l.good, l.fallback)
	l.waiting = nil
	l.loading = true
	return previous
}

// broken reports whether the source is there, and its newest content has been refused.
func (l *Layer) broken() bool { return l.failure != "" && !l.leaving }

// brokenWithNothing reports whether the layer is broken and has no last good content.
func (l *Layer) brokenWithNothing() bool { return l.broken() && l.good == nil }

// State is a layer at one moment.
type State struct {
	Good           *Content // what is in force; nil if nothing is
	Revision       string   // of the set that Good came into force with
	Changes        string   // what DescribeChanges says of Good and the content before it
	Failure        string   // why the newest content is not in force
	RestoreProblem string   // as given to Edit.SetRestoreProblem
	Loading        bool     // newer files are being compiled
	Awaited        bool     // it holds every pod back; see Edit.Await
	// Kept describes the old filters in force that came from this layer, or may have been moving to it.
	Kept []string
	// Warnings tell of filters that are blocked, kept for a broken layer or switched off by another,
	// and of the probable slips in Good.
	Warnings []string
	// Failing describes each of its policies that has lately failed for a pod.
	Failing []string
	// Costly describes each of its policies that has lately taken far more time than the rest.
	Costly []string
	// FeedProblems describes each of its feeds that fails or is incomplete.
	FeedProblems []string
}

func (r *Registry) stateOf(l *Layer) State {
	kept, prolonged := r.keptFor(l)
	state := State{
		Good:           l.good,
		Revision:       l.revision,
		Changes:        l.changes,
		Failure:        l.failure,
		RestoreProblem: l.restoreProblem,
		Loading:        l.loading,
		Awaited:        l.awaited,
		Kept:           kept,
		Warnings:       slices.Concat(r.refusalsOf(l), prolonged, r.linked.SwitchedOff(l.name)),
		Failing:        r.failing.describe(l.name, r.outcome.Set),
		Costly:         r.costly.describe(l.name, r.outcome.Set),
		FeedProblems:   r.feedProblemsOf(l),
	}
	for _, warning := range r.linked.WarningDetails() {
		if warning.Source == l.name {
			state.Warnings = append(state.Warnings, warning.String())
		}
	}
	return state
}

// problem describes a layer whose newest content is not in force.
func (l *Layer) problem() string {
	outcome := "its last good content is in force"
	if l.good == nil {
		outcome = "none of it is in force"
	}
	if l.restoreProblem != "" {
		outcome += " (" + l.restoreProblem + ")"
	}
	return fmt.Sprintf("%s is broken, and %s: %s", l.name, outcome, l.failure)
}
