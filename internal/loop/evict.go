package loop

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// evictor evicts the victims that make the ledger's promises good.
type evictor struct {
	*core
	promiser *promiser
	// survivors has the members of gangs that go whole whose eviction may have been cut short, and when to look at each.
	survivors map[types.UID]time.Time
}

// preemption is a pod's decision to evict.
type preemption struct {
	pod *corev1.Pod
	*evaluator.Preemption
	chosen []victim // those of Victims that were not leaving yet
}

// victim is a pod that counts as evicted, until undo is called.
type victim struct {
	pod, preemptor *corev1.Pod
	node, cause    string
	gang           string // its key, if the gang goes whole
	undo           func()
}

// evict evicts the victims of a pod, or of a gang's members, once all of those have their promises. holder is the pod's
// UID or the gang's key. The victims count as such from now, though the watch shows that later, so that no others are
// evicted meanwhile. Nothing is written until other schedulers know of the room.
func (e *evictor) evict(ctx context.Context, holder string, preemptions ...*preemption) {
	e.changed = true
	var victims []victim
	for _, p := range preemptions {
		e.choose(p)
		victims = append(victims, p.chosen...)
	}
	round := e.nominator.contests.begin(holder, victims)
	e.nominator.evict(round, func(roomKept bool) {
		for _, p := range preemptions {
			if roomKept && e.stillNeeded(ctx, p) {
				e.send(p, round)
			} else {
				p.undo()
			}
		}
	})
}

// stillNeeded reports whether a preemptor has use for its evictions. While the nominees were written it may have gone,
// or have found another node. There it needs them only if a filter, such as a spread, has counted its victims as gone.
func (e *evictor) stillNeeded(ctx context.Context, p *preemption) bool {
	placed := e.state.Placed(p.pod.UID)
	if placed == nil {
		return e.queue.Get(p.pod.UID) != nil
	}
	node := e.state.Name(placed.Slot())
	if node == p.Node {
		return true
	}
	p.undo()
	needed := e.refuses(ctx, p.pod, node)
	for i, v := range p.chosen {
		p.chosen[i] = e.mark(v)
	}
	return needed
}

// choose marks a preemption's victims in the state.
func (e *evictor) choose(p *preemption) {
	for i, object := range p.Victims {
		e.nominator.noteVictim(object)
		if placed := e.state.Placed(object.UID); placed != nil && placed.Preempted {
			continue // it is leaving for another pod, and its events must go on saying so
		}
		v := victim{pod: object, preemptor: p.pod, node: cmp.Or(object.Spec.NodeName, p.Node), cause: p.Causes[i], gang: p.Gangs[i]}
		p.chosen = append(p.chosen, e.mark(v))
	}
}

// mark has a victim count as evicted, and returns it with its undo.
func (e *evictor) mark(v victim) victim {
	v.undo = e.state.Evict(v.pod.UID, v.preemptor, e.opts.Evaluator.Now())
	return v
}

func (p *preemption) undo() {
	for _, v := range p.chosen {
		v.undo()
	}
}

// send writes a preemption's evictions. If one fails, the pod gives up its promise and is retried.
func (e *evictor) send(p *preemption, round *round) {
	e.log.Info("Preempting", "pod", nameOf(p.pod), "node", p.Node, "victims", len(p.Victims))
	e.opts.Metrics.Preempted(len(p.Victims))
	answered := func(v victim, err error) {
		switch item := e.queue.Get(p.pod.UID); {
		case err == nil && !e.serves(v.pod):
			e.nominator.contests.evicted(round)
		case err != nil && item != nil && item.State() != queue.Taken:
			e.promiser.promise(p.pod, nil)
			e.abandon(p.pod, err)
		}
	}
	byGang := map[string][]victim{}
	for _, v := range p.chosen {
		byGang[v.gang] = append(byGang[v.gang], v)
	}
	for _, v := range p.chosen {
		switch members := byGang[v.gang]; {
		case members[0].pod != v.pod: // it has gone with the first
		case v.gang == "":
			e.evictEach(members, answered)
		default:
			e.evictTogether(members, answered)
		}
	}
}

func (e *evictor) evictEach(victims []victim, answered func(victim, error)) {
	for _, v := range victims {
		e.writer.EvictBecause(v.pod, v.preemptor, v.node, v.cause, e.then(func(err error) {
			if err != nil {
				v.undo()
			}
			answered(v, err)
		}))
	}
}
