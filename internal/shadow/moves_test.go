package shadow_test

import (
	"strings"
	"testing"
	"time"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestMovesAreOnlyReported(t *testing.T) {
	const leave = "package scheduler.leave\n\nmove contains \"it is old\" if input.node.metadata.name == \"old\"\n"
	r := newRig(t, leave, append(ct.Replicas("web", "cpu=1", "old", "new"), ct.Node("old", ""), ct.Node("new", ""))...)
	r.run(time.Minute)
	if got := strings.Count(r.log.String(), "would move the pod from old to new"); got != 1 {
		t.Errorf("the log tells of the move %d times, want once:\n%s", got, r.log.String())
	}
	if _, _, promised := r.shadow.Loop().State().Held(); promised > 0 {
		t.Errorf("room is held for %d pods", promised)
	}
}
