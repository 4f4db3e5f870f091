package loop_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAGangGoesWholeOrNotAtAll(t *testing.T) {
	refuse := func(r *rig, w *memcluster.Write) { r.Answer(w, errors.New("the server is unwell")) }
	restart := func(r *rig, _ *memcluster.Write) { r.Restart() }
	for name, c := range map[string]struct {
		verb      memcluster.Verb
		interrupt func(*rig, *memcluster.Write)
		evicted   string
	}{
		"a mark fails":              {memcluster.Mark, refuse, ""},
		"a restart between marks":   {memcluster.Mark, restart, ""},
		"a delete fails":            {memcluster.Evict, refuse, "leader worker"},
		"a restart between deletes": {memcluster.Evict, restart, "leader worker"},
	} {
		// The leader alone asks for it, and is gone before the interruption. So is the preemptor.
		leader := ct.On("a", ct.WithPriority(1, ct.InGang("g", 2, ct.Pod("leader", "", "cpu=4"))))
		leader.Annotations[ct.GangLabel+"-evict"] = "whole"
		worker := ct.On("b", ct.InGang("g", 2, ct.Pod("worker", "", "cpu=4")))
		r := newRig(t, ct.Node("a", ""), ct.Node("b", ""), leader, worker, ct.WithPriority(10, ct.Pod("urgent", "", "cpu=4")))
		r.Stuck = func(w *memcluster.Write) bool { return w.Verb == c.verb }
		r.run(time.Second)
		writes := r.Writes()
		if len(writes) != 2 {
			t.Fatalf("%s: %d writes are under way", name, len(writes))
		}
		r.Land(writes[0])
		r.Delete(r.pod("urgent"))
		r.control()
		r.run(time.Second)

		r.Stuck = nil
		c.interrupt(r, writes[1])
		r.run(10 * time.Second)
		if got := strings.Join(slices.Sorted(slices.Values(r.evicted())), " "); got != c.evicted {
			t.Errorf("%s: evicted %q", name, got)
		}
	}
}
