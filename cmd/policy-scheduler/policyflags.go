package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source"
)

// policyFlags are the flags of every command that evaluates policies.
type policyFlags struct {
	dirs    []string
	builtin bool
	timeout time.Duration
	plain   bool
}

func (f *policyFlags) register(set *pflag.FlagSet) {
	set.StringArrayVar(&f.dirs, "policy-dir", nil, "`folder` of policies, settings and data; repeatable, and later policies replace earlier ones by name")
	set.BoolVar(&f.builtin, "builtin-policies", true, "start from the shipped policies")
	set.DurationVar(&f.timeout, "policy-timeout", 2*time.Second, "time that one policy may take for one pod")
	set.BoolVar(&f.plain, "plain-evaluation", false, "evaluate every rule afresh on every node; slow, for checking the cache")
}

// load compiles the policies once.
func (f *policyFlags) load(ctx context.Context, profiles []evaluator.Profile) (*evaluator.PolicySet, error) {
	registry, err := f.open(ctx, profiles, nil)
	if err != nil {
		return nil, err
	}
	return registry.Current(), nil
}

// open compiles the policies into a registry that can follow later edits.
func (f *policyFlags) open(ctx context.Context, profiles []evaluator.Profile, log *slog.Logger) (*source.Registry, error) {
	if f.timeout <= 0 {
		return nil, fmt.Errorf("--policy-timeout: %s must be positive", f.timeout)
	}
	return source.Open(ctx, source.Options{Builtin: f.builtin, Dirs: f.dirs, Profiles: profiles, Log: log})
}

func (f *policyFlags) options() evaluator.Options {
	return evaluator.Options{Plain: f.plain, Timeout: f.timeout, Now: time.Now}
}
