package loop

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// moveRecord is a move that has begun, as it is stored.
type moveRecord struct {
	Cause      evaluator.MoveCause `json:"cause"`
	Name       string              `json:"name"`
	UID        types.UID           `json:"uid"`
	Controller types.UID           `json:"controller"`
	Workload   string              `json:"workload"`
	From       string              `json:"from"`
	To         string              `json:"to"`
	For        types.UID           `json:"for,omitempty"`
	Deadline   time.Time           `json:"deadline"`
	StandIn    evaluator.StandIn   `json:"standIn"`
}

// moveBook stores the moves that have begun, so that the next leader holds their room. No pod can bear that record:
// the moved one may be gone before its replacement is there.
type moveBook struct {
	*flights
	outdated, saving bool
	asked, read      bool
}

// save stores the moves if they have changed. One write is under way at a time.
func (b *moveBook) save() {
	if !b.outdated || b.saving {
		return
	}
	b.outdated, b.saving = false, true
	var records []moveRecord
	targets := map[*flight]string{}
	for _, f := range b.all {
		if f.phase == planned {
			continue
		}
		targets[f] = f.To
		record := moveRecord{
			Cause: f.plan.Cause, Name: f.Pod.Name, UID: f.Pod.UID, Controller: f.controller, Workload: f.Workload,
			From: f.From, To: f.To, Deadline: f.deadline, StandIn: f.standIn,
		}
		if f.For != nil {
			record.For = f.For.UID
		}
		records = append(records, record)
	}
	var text []byte
	if len(records) > 0 {
		text, _ = json.Marshal(records) // API types always encode
	}
	b.writer.SaveMoves(text, b.then(func(err error) {
		b.saving = false
		for _, f := range slices.Clone(b.all) {
			switch {
			case f.phase != recording || targets[f] != f.To || !slices.Contains(b.all, f):
			case err == nil:
				f.phase = recorded
			default:
				b.fail(f, err)
			}
		}
	}))
}

// open reads what the last leader stored, whose policies may have asked for moves even if those in force do not.
// No pod may be placed until it reports true.
func (b *moveBook) open(active bool) bool {
	if b.asked {
		return b.read
	}
	if b.asked, b.read = true, b.opts.Moves == nil; b.read {
		return true
	}
	b.writer.LoadMoves(func(text []byte, err error) {
		b.inbox.post(func() {
			b.read = true
			var records []moveRecord
			if err == nil && len(text) > 0 {
				if err = json.Unmarshal(text, &records); err != nil {
					records, err = nil, fmt.Errorf("read the record of moves: %w", err)
				}
			}
			if err != nil && active {
				b.log.Warn("Cannot hold the room of the last leader's moves", "error", err)
			}
			for _, record := range records {
				b.restore(record)
			}
		})
	})
	return false
}

// restore takes a move up again. If its pod still runs, the last leader's eviction may yet arrive.
func (b *moveBook) restore(r moveRecord) {
	b.outdated = true
	if r.StandIn.Pod == nil || !b.now().Before(r.Deadline) || slices.Contains(r.StandIn.Claims, nil) {
		return
	}
	plan, move := &evaluator.MovePlan{Cause: r.Cause}, &evaluator.Move{From: r.From, To: r.To, Workload: r.Workload}
	if item := b.queue.Get(r.For); item != nil {
		move.For = item.Pod
	}
	f := &flight{
		Move: move, plan: plan, standIn: r.StandIn, controller: r.Controller,
		deadline: r.Deadline, phase: evicted, leaving: true, gone: true,
	}
	f.Pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.StandIn.Pod.Namespace, Name: r.Name, UID: r.UID}}
	if pod := b.state.Placed(r.UID); pod != nil {
		f.Pod, f.leaving, f.gone = pod.Object, pod.Terminating, false
	}
	if _, lacksReadiness := b.planner.Awaits(r.Controller); f.gone && !lacksReadiness {
		return
	}
	if !f.leaving {
		f.phase, f.giveUpAt = evicting, b.now().Add(evictionDoubt)
	}
	if plan.Vacates() {
		b.state.Vacating[r.From] = true
	}
	b.all = append(b.all, f)
	b.hold(f)
	for item := range b.queue.All() {
		if f.leaving && f.adopt(item.Pod) {
			break
		}
	}
}
