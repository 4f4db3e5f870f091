package main

import (
	"context"
	"fmt"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/report"
)

// readFeeds fills the feeds of a set that the world will run, and warns of those that it cannot.
func (w *loaded) readFeeds(ctx context.Context, set *evaluator.PolicySet, std streams) error {
	if err := w.useRecordedFeeds(set, std); err != nil {
		return err
	}
	if len(set.Feeds()) == 0 {
		return nil
	}
	w.progress.Begin("Reading feeds")
	troubled, err := w.ReadFeeds(ctx, set, w.feedServers, w.files)
	w.progress.Clear()
	for _, status := range troubled {
		warning := status.File + ": " + status.Problem()
		if !status.Up {
			warning += fmt.Sprintf(". To give its values yourself, define %s in a data file of a later --policy-dir", status.Key)
		}
		report.Warnings(std.err, []string{warning})
	}
	return err
}

// warnOfSkippedKinds comes after the last readFeeds, since an object that a feed reads is not skipped.
func (w *loaded) warnOfSkippedKinds(std streams) {
	if w.files != nil && w.files.Skipped() != "" {
		report.Warnings(std.err, []string{w.files.Skipped()})
	}
}
