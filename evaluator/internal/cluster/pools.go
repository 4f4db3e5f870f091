package cluster

import (
	"maps"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// SetPools says which kinds of node an autoscaler can add.
func (s *State) SetPools(pools []facts.Pool) {
	same := func(a, b facts.Pool) bool { return a.Name == b.Name && maps.Equal(a.Labels, b.Labels) }
	if !slices.EqualFunc(s.pools, pools, same) {
		s.pools = pools
		s.world++
	}
}
