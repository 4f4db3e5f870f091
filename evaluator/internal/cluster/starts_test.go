package cluster

import (
	"fmt"
	"testing"
)

func TestRecentStartsAreSummedByTheMinute(t *testing.T) {
	pod := func(startTime int64, running bool, millicores int64) *Pod {
		return &Pod{StartTime: startTime, running: running, needs: needs{{name: cpu, of: [measures]int64{scoring: millicores}}}}
	}
	got := fmt.Sprint(recentStarts([]*Pod{
		pod(6000, true, 1), pod(5950, true, 2), pod(5100, true, 4), pod(5099, true, 8),
		pod(0, false, 16), pod(0, false, 32), pod(0, true, 64),
	}))
	if want := "[{0 map[cpu:48 memory:0]} {5100 map[cpu:4 memory:0]} {6000 map[cpu:3 memory:0]}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
