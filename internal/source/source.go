// Package source says which kinds of source the policies come from, and in which order they are layered.
//
// Each kind is a [layers.Kind] in a package of its own. Package layers compiles and links what they give.
package source

import (
	"context"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
	"github.com/policyscheduler/policy-scheduler/internal/source/folder"
	"github.com/policyscheduler/policy-scheduler/internal/source/layers"
)

// Options name the sources. A later one replaces an earlier one's policies by name.
type Options struct {
	Builtin    bool               // the embedded policies come first
	Dirs       []string           // then these folders, in order
	ConfigMaps *configmap.Cluster // then a cluster's ConfigMaps, by name; nil for none
	// ConfigMapObjects come from files. Those with the label join the cluster's,
	// and replace any of the same name. A broken one is an error.
	ConfigMapObjects []*corev1.ConfigMap
	Candidate        []string // folders that come last

	Profiles []evaluator.Profile
	Grace    time.Duration // for which a filter that vanishes stays in force
	Required []string      // policies and data.KEY paths without which no pod is placed
	Log      *slog.Logger  // nil for no logging
}

type (
	// Registry holds each source's last good content and the set linked from them.
	Registry = layers.Registry
	// Stats is a Registry's state at one moment.
	Stats = layers.Stats
)

// kinds is the one list of the kinds of source.
func (o Options) kinds() []layers.Kind {
	var kinds []layers.Kind
	if o.Builtin {
		kinds = append(kinds, layers.Fixed(evaluator.Builtin()))
	}
	return append(kinds,
		folder.Kind(o.Dirs),
		configmap.Kind(o.ConfigMaps, o.ConfigMapObjects),
		folder.Kind(o.Candidate),
	)
}

// Open reads, compiles and tests every source, and writes nothing. A broken
// ConfigMap of a cluster falls back on its stored copy, and shows in Problems.
// Any other broken source is an error.
func Open(ctx context.Context, opts Options) (*Registry, error) {
	settings := layers.Options{Profiles: opts.Profiles, Grace: opts.Grace, Required: opts.Required, Log: opts.Log}
	return layers.Open(ctx, settings, opts.kinds()...)
}

// Bundles compiles the sources in their order, for a caller that lays one more on top and links them.
// It neither links nor tests them, since they may need that one.
func Bundles(ctx context.Context, opts Options) ([]*evaluator.Bundle, error) {
	return layers.Bundles(ctx, opts.kinds()...)
}
