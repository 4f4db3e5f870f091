package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// moveRule concerns every running pod, and objects to those of one node. They have no controller, and so stay.
const moveRule = `package scheduler.leave

move contains "the node is old" if {
	input.node.metadata.name == "node-0"
	startswith(input.pod.metadata.labels.app, "resident-")
}
`

// writeMoveRule returns the flag that puts moveRule in force.
func (c *cluster) writeMoveRule() (flag string, err error) {
	dir, err := os.MkdirTemp(c.Dir, "move")
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, "leave.rego"), []byte(moveRule), 0o600)
	}
	return "--policy-dir=" + dir, err
}

// peakOnceJudged returns a scheduler's peak memory once it has judged every running pod. It plans no move before then.
func peakOnceJudged(ctx context.Context, scheduler *controlplane.Process) (peakMiB float64, err error) {
	err = controlplane.Eventually(ctx, trialLimit, func(context.Context) error {
		if !strings.Contains(scheduler.Log(), "MoveBlocked") {
			time.Sleep(time.Second)
			return errors.New("the running pods have yet to be judged")
		}
		return nil
	}, scheduler)
	if err == nil {
		_, peakMiB, err = usage(scheduler.PID())
	}
	return peakMiB, err
}
