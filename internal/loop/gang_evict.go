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
func (p *promiser) evictTogether(members []victim, answered func(victim, error)) {
	survives := func(v victim) {
		v.undo()
		p.changed = true
		p.survivors[v.pod.UID] = p.now().Add(finishAfter)
	}
	deleteAll := func() {
		for _, v := range members {
			p.writer.DeleteMarked(v.pod, v.preemptor, v.node, v.cause, p.then(func(err error) {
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
		p.writer.MarkWithGang(v.pod, v.preemptor, p.then(marked))
	}
}

// podChanged notes a pod that runs on with the mark of evictTogether, which may be an earlier leader's.
func (p *promiser) podChanged(pod *corev1.Pod) {
	if !binder.MarkedWithGang(pod) {
		return
	}
	if _, known := p.survivors[pod.UID]; !known && p.runsOn(pod.UID) {
		p.survivors[pod.UID] = p.now().Add(finishAfter)
	}
}

func (p *promiser) runsOn(uid types.UID) bool {
	pod := p.state.Placed(uid)
	return pod != nil && !pod.Preempted && !pod.Terminating
}

// finishGangs evicts what is left of each survivor's gang, if that is below its minimum. It returns when it next wants to run.
func (p *promiser) finishGangs() (again time.Duration) {
	again = idle
	if len(p.survivors) == 0 {
		return again
	}
	for _, uid := range slices.Sorted(maps.Keys(p.survivors)) {
		if wait := p.survivors[uid].Sub(p.now()); wait > 0 {
			again = min(again, wait)
			continue
		}
		if delete(p.survivors, uid); !p.runsOn(uid) {
			continue
		}
		var members []victim
		for _, pod := range p.evaluator.BrokenGangOf(uid) {
			node := p.state.Name(p.state.Placed(pod.UID).Slot())
			members = append(members, p.choose(pod, pod, node, "its gang is evicted whole"))
			p.changed = true
		}
		p.evictTogether(members, func(v victim, err error) {
			if err != nil {
				p.log.Warn("Cannot evict the rest of a gang; will retry", "pod", nameOf(v.pod), "error", err)
			}
		})
	}
	return again
}
