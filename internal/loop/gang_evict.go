package loop

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/binder"
)

// finishAfter is how long after a failed write, or after its mark is seen, a survivor's gang is looked at.
const finishAfter = 3 * time.Second

// evictTogether evicts members of a gang that goes whole. It deletes none until all are marked. So an interruption
// leaves either the gang as it was, or a mark on every survivor, by which any leader can finish the eviction.
func (e *evictor) evictTogether(members []victim, answered func(victim, error)) {
	survives := func(v victim) {
		v.undo()
		e.changed = true
		e.survivors[v.pod.UID] = e.now().Add(finishAfter)
	}
	deleteAll := func() {
		for _, v := range members {
			e.writer.DeleteMarked(v.pod, v.preemptor, v.node, v.cause, e.then(func(err error) {
				if err != nil {
					survives(v)
				}
				answered(v, err)
			}))
		}
	}
	unanswered := len(members)
	var firstErr error
	marked := func(err error) {
		firstErr = cmp.Or(firstErr, err)
		switch unanswered--; {
		case unanswered > 0:
		case firstErr == nil:
			deleteAll()
		default:
			for _, v := range members {
				survives(v)
			}
			answered(members[0], firstErr)
		}
	}
	for _, v := range members {
		e.writer.MarkWithGang(v.pod, v.preemptor, e.then(marked))
	}
}

// podChanged notes a pod that runs on with the mark of evictTogether, which may be an earlier leader's.
func (e *evictor) podChanged(pod *corev1.Pod) {
	if !binder.MarkedWithGang(pod) {
		return
	}
	if _, known := e.survivors[pod.UID]; !known && e.runsOn(pod.UID) {
		e.survivors[pod.UID] = e.now().Add(finishAfter)
	}
}

func (e *evictor) runsOn(uid types.UID) bool {
	pod := e.state.Placed(uid)
	return pod != nil && !pod.Preempted && !pod.Terminating
}

// finishGangs evicts what is left of each survivor's gang, if that is below its minimum. It returns when it next wants to run.
func (e *evictor) finishGangs() (again time.Duration) {
	again = idle
	if len(e.survivors) == 0 {
		return again
	}
	for _, uid := range slices.Sorted(maps.Keys(e.survivors)) {
		if wait := e.survivors[uid].Sub(e.now()); wait > 0 {
			again = min(again, wait)
			continue
		}
		if delete(e.survivors, uid); !e.runsOn(uid) {
			continue
		}
		var members []victim
		for _, pod := range e.evaluator.BrokenGangOf(uid) {
			node := e.state.Name(e.state.Placed(pod.UID).Slot())
			members = append(members, e.mark(victim{pod: pod, preemptor: pod, node: node, cause: "its gang is evicted whole"}))
			e.changed = true
		}
		e.evictTogether(members, func(v victim, err error) {
			if err != nil {
				e.log.Warn("Cannot evict the rest of a gang; will retry", "pod", nameOf(v.pod), "error", err)
			}
		})
	}
	return again
}
