package autoscale

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Flags are those that turn a Controller on.
type Flags struct {
	// PoolLabels is of use without an autoscaler too, to explain.
	PoolLabels []string

	kind  string
	limit int
}

// Register adds the flags to set. usage says what --autoscaler does in the command.
func (f *Flags) Register(set *pflag.FlagSet, usage string) {
	set.StringVar(&f.kind, "autoscaler", "", usage+"; `name` is cluster-autoscaler or karpenter")
	set.StringSliceVar(&f.PoolLabels, "pool-label", nil,
		"node `label` that names a pool, for --autoscaler (default: those of Karpenter and the clouds)")
	set.IntVar(&f.limit, "max-node-requests", DefaultLimit, "most `nodes` that --autoscaler asks for at once")
}

// Options returns nil if no autoscaler is named.
func (f *Flags) Options() (*Options, error) {
	for _, label := range f.PoolLabels {
		if faults := validation.IsQualifiedName(label); len(faults) > 0 {
			return nil, fmt.Errorf("--pool-label: %q is not the key of a label: %s", label, strings.Join(faults, "; "))
		}
	}
	switch {
	case f.kind == "":
		return nil, nil
	case marks[Kind(f.kind)] == "":
		return nil, fmt.Errorf("--autoscaler: %q is not supported; use %s or %s", f.kind, ClusterAutoscaler, Karpenter)
	case f.limit < 1:
		return nil, fmt.Errorf("--max-node-requests: %d is too small; use 1 or more", f.limit)
	}
	return &Options{Kind: Kind(f.kind), PoolLabels: f.PoolLabels, Limit: f.limit}, nil
}
