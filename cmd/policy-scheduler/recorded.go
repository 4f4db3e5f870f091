package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/recording"
	"github.com/policyscheduler/policy-scheduler/internal/replay"
	"github.com/policyscheduler/policy-scheduler/internal/report"
	"github.com/policyscheduler/policy-scheduler/internal/simulate"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
)

// recorded is a recording or a snapshot among a command's input. It stands in for a cluster.
type recorded struct {
	*recording.Content
	// state is the last one, or the first for a replay.
	state    recording.State
	history  *replay.History // only for a replay
	revision *recording.Revision
}

// HasFeed implements simulate.Recording.
func (r *recorded) HasFeed(f evaluator.Feed) bool {
	_, has := r.state.Feeds[recording.SourceOf(f)]
	return has || r.history != nil && !replay.Recordable(f)
}

// gaps returns what the recording may lack.
func (r *recorded) gaps() simulate.Gaps {
	gaps := simulate.Gaps{Recording: r, Any: r.Files != nil, Namespaces: map[string]bool{}}
	for _, name := range cmp.Or(r.Files, &recording.Files{}).AssumedNamespaces {
		gaps.Namespaces[name] = true
	}
	return gaps
}

// readRecording takes the recording out of the paths, if there is one, and gives the flags their defaults from it.
func (f *worldFlags) readRecording(ctx context.Context, w *loaded, std streams) error {
	isRecording := func(path string) bool { return recording.Find(path) != nil }
	i := slices.IndexFunc(f.paths, isRecording)
	if i < 0 {
		if f.revision != "" {
			return errors.New("--revision needs a recording or a snapshot among the paths of -f")
		}
		return nil
	}
	path := f.paths[i]
	f.paths = slices.Delete(f.paths, i, i+1)
	if f.live || slices.ContainsFunc(f.paths, isRecording) {
		return fmt.Errorf("%s is a recording of a cluster, so it goes with neither --live nor another recording", path)
	}
	source, r := recording.Find(path), &recorded{}
	w.progress.Begin("Reading the recording")
	var err error
	if f.overTime {
		r.history, r.Content, err = replay.FromRecording(ctx, source)
	} else {
		r.Content, err = source.Read(ctx, nil, nil)
	}
	w.progress.Clear()
	if err != nil {
		return err
	}
	report.Warnings(std.err, r.Warnings)
	if r.state = r.Last; f.overTime {
		r.state = r.First
	}
	if len(r.Revisions) == 0 {
		return fmt.Errorf("%s: the recording names no revision of the policies", path)
	}
	last := r.Revisions[len(r.Revisions)-1]
	if r.revision, err = source.Revision(cmp.Or(f.revision, last)); err != nil {
		return fmt.Errorf("%w; its changes name %s", err, strings.Join(r.Revisions, ", "))
	}
	if f.overTime && len(r.Revisions) > 1 && f.revision == "" {
		const format = "the policies changed during the recording, and the last revision holds throughout; --revision chooses among %s"
		report.Warnings(std.err, []string{fmt.Sprintf(format, strings.Join(r.Revisions, ", "))})
	}
	w.recorded, w.Gaps = r, r.gaps()
	f.now = cmp.Or(f.now, r.state.At.Format(time.RFC3339))
	if r.revision.Config != "" && f.set.Lookup("config") != nil && !f.set.Changed("config") && !f.set.Changed("scheduler-name") {
		err = f.set.Set("config", r.revision.Config)
	}
	if r.Kubernetes != "" && !f.set.Changed("kubernetes-version") {
		err = errors.Join(err, f.version.Set(r.Kubernetes))
	}
	return err
}

// useRecordedPolicies adds the recorded revision's sources, but for those that the flags replace.
// The shipped policies are always this program's, since they depend on the facts that it gathers.
func (f *worldFlags) useRecordedPolicies(w *loaded) error {
	if w.recorded == nil {
		return nil
	}
	shipped := false
	for _, source := range w.recorded.revision.Sources {
		name, isConfigMap := strings.CutPrefix(source.Name, "configmap/")
		switch {
		case source.Name == evaluator.Builtin().Name && !shipped:
			shipped = true
		case isConfigMap && f.policies.configMaps:
			object, _, err := configmap.Pack(metav1.NamespaceSystem, name, []string{source.Folder})
			if err != nil {
				return err
			}
			w.sources.ConfigMapObjects = append(w.sources.ConfigMapObjects, object)
		case !isConfigMap && !f.set.Changed("policy-dir"):
			w.sources.Dirs = append(w.sources.Dirs, source.Folder)
		}
	}
	if !f.set.Changed("builtin-policies") {
		w.sources.Builtin = shipped
	}
	return nil
}

// useRecordedFeeds gives a set's feeds their recorded values, and warns of what the set reads and the recording lacks.
func (w *loaded) useRecordedFeeds(set *evaluator.PolicySet, std streams) error {
	r := w.recorded
	if r == nil {
		return nil
	}
	if lacking := r.Lacks(set); len(lacking) > 0 {
		const format = "policies read %s, which the recording withholds as possible secrets; record with --record-keep"
		report.Warnings(std.err, []string{fmt.Sprintf(format, strings.Join(lacking, ", "))})
	}
	for _, f := range set.Feeds() {
		entries, has := r.state.Feeds[recording.SourceOf(f)]
		switch {
		case r.history != nil && !replay.Recordable(f):
		case has:
			if err := w.Feeds.Put(f, entries); err != nil {
				return fmt.Errorf("the recorded values of feed %s: %w", f.Key, err)
			}
			if f.Prometheus != nil && r.history == nil && w.Options.Now().Unix() != r.state.At.Unix() {
				const format = "%s: feed %s has the values recorded at %s, and not those of --now"
				report.Warnings(std.err, []string{fmt.Sprintf(format, f.File, f.Key, r.state.At.UTC().Format(time.RFC3339))})
			}
		case f.Objects != nil:
			report.Warnings(std.err, []string{fmt.Sprintf("%s: the recording has no values of feed %s", f.File, f.Key)})
		}
	}
	return nil
}
