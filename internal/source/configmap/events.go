package configmap

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// maxNote is the API server's limit on an event's note, in bytes.
const maxNote = 1024

// announce records an event if a ConfigMap has been loaded or rejected, or its warnings have changed.
func (p *reporter) announce(v view) {
	rec := p.recordOf(v)
	if rec.announced == nil && rec.status == "" && v.object.Annotations[StatusAnnotation] == v.status() {
		rec.announced = &v // by an earlier leader
	}
	last := rec.announced
	rec.announced = &v
	if last != nil && sameNews(*last, v) {
		return
	}
	if last != nil && v.Good != nil {
		v.Changes = layers.DescribeChanges(last.Good, v.Good) // there may have been several reloads since
	}

	eventType := corev1.EventTypeWarning
	reason := "PoliciesRejected"
	warnings := v.allWarnings()
	var note string
	switch {
	case v.Failure != "" && v.Good == nil:
		note = "Not in force: " + v.Failure
	case v.Failure != "":
		note = "The last good content stays in force: " + v.Failure
	default:
		reason = "PoliciesLoaded"
		note = "In force at revision " + v.Revision
		if v.Changes != "" {
			note += ": " + v.Changes
		}
		if len(warnings) == 0 {
			eventType = corev1.EventTypeNormal
		}
	}
	p.event(v, eventType, reason, "Loading", strings.Join(append([]string{note}, warnings...), "\nWarning: "))
}

// sameNews reports whether two views differ in no more than good data.
func sameNews(a, b view) bool {
	if a.Failure != b.Failure || (a.storeProblem == "") != (b.storeProblem == "") || !slices.Equal(a.Warnings, b.Warnings) {
		return false
	}
	if a.Good == nil || b.Good == nil {
		return a.Good == b.Good
	}
	return a.Failure != "" || layers.SameRules(a.Good.Files, b.Good.Files)
}

// announceFailures records one event for each version of a policy that fails for pods, and one for each new problem of a feed.
func (p *reporter) announceFailures(v view) {
	rec := p.recordOf(v)
	for _, failure := range v.Failing {
		if !slices.Contains(rec.failing, failure) {
			p.event(v, corev1.EventTypeWarning, "PolicyError", "Scheduling", "In force, but "+failure)
		}
	}
	rec.failing = v.Failing
	for _, problem := range v.FeedProblems {
		if !slices.Contains(rec.feedProblems, problem) {
			p.event(v, corev1.EventTypeWarning, "FeedError", "Reading", "In force, but "+problem)
		}
	}
	rec.feedProblems = v.FeedProblems
}

func (p *reporter) event(v view, eventType, reason, action, note string) {
	p.sources.cluster.Events.Event(v.object, nil, "policy-scheduler", eventType, reason, action, clip(note, maxNote))
}
