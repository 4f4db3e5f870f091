package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// mostMoves keeps the record of the moves under way within the size of a ConfigMap.
const mostMoves = 100

func registerMaxMoves(set *pflag.FlagSet, into *int) {
	set.IntVar(into, "max-moves", loop.DefaultMaxMoves,
		"the `number` of running pods that may be moving at once; 0 only reports moves")
}

func checkMaxMoves(n int) error {
	if n < 0 || n > mostMoves {
		return fmt.Errorf("--max-moves: %d is out of range; use 0 to %d", n, mostMoves)
	}
	return nil
}
