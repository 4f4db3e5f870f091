package nominee

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// writes answers at once.
type writes struct {
	creates, deletes int
	refusal          error // the answer to each create
}

func (w *writes) CreateNominated(_ *corev1.Pod, done func(error)) {
	w.creates++
	done(w.refusal)
}

func (w *writes) DeleteNominated(_, _ string, done func(error)) {
	w.deletes++
	done(nil)
}

var promise = Promise{Room: Room{Holder: "urgent", Node: "a"}, Pod: ct.Pod("urgent", "", "cpu=1")}

func newTestKeeper(owner *metav1.OwnerReference) (*Keeper, *writes) {
	w := &writes{}
	opts := Options{Name: "ours", Namespace: "default", Owner: owner, Writer: w}
	return NewKeeper(opts, time.Now, func(f func(error)) func(error) { return f }, slog.New(slog.DiscardHandler)), w
}

func TestStandbyFollowsTheLeadersNominees(t *testing.T) {
	k, w := newTestKeeper(nil)
	ended, lasting := k.opts.podFor("ended", promise, promise.Room, "one"), k.opts.podFor("lasting", promise, promise.Room, "two")
	for _, pod := range []*corev1.Pod{ended, lasting} {
		created := pod.DeepCopy()
		created.Status.NominatedNodeName = ""
		k.Observe(created, false)
		k.Observe(pod, false)
	}
	k.Observe(ended, true)
	if len(k.records) != 1 {
		t.Errorf("it knows of %d nominees, want 1", len(k.records))
	}
	if k.Sync([]Promise{promise}, nil); *w != (writes{}) {
		t.Errorf("as the leader it made the writes %+v", *w)
	}
}

func TestResignDeletesAllSlotsAtOnce(t *testing.T) {
	k, w := newTestKeeper(nil)
	filling := promise
	filling.Fill, filling.Allocatable = Slots, ct.Resources("cpu=4 pods=110")
	for range 110 {
		k.Sync([]Promise{filling}, []string{"theirs"})
	}
	if k.Resign(); *w != (writes{creates: 111, deletes: 111}) {
		t.Errorf("it made the writes %+v", *w)
	}
}

func TestRetriesDoNotKeepOtherSlotsFromTheirAnswer(t *testing.T) {
	k, w := newTestKeeper(nil)
	now := time.Now()
	k.now, w.refusal = func() time.Time { return now }, errors.New("forbidden")
	filling := promise
	filling.Fill, filling.Allocatable = Slots, ct.Resources("cpu=4 pods=110")
	var sync uint64
	for range 110/maxSlotWrites + 1 {
		sync, now = k.Sync([]Promise{filling}, []string{"theirs"}), now.Add(RetryAfter)
	}
	if !k.Answered(sync, filling) || !k.Refused(filling) {
		t.Errorf("after %d creates, some nominee has had no answer", w.creates)
	}
}
