package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// gangStart keeps the placements of a gang from being bound until enough of them have their volumes and
// devices. It ends when they do. If too few are left, all are undone, and it ends with the last of those.
//
// The members hold their room meanwhile, and so count as placed. That is why one
// that comes later joins the start too, and is not bound by itself.
type gangStart struct {
	key     string
	needed  int
	members map[types.UID]bool // those that hold room
	left    int                // how many of them are not being undone
	ready   []*placement
	failure error
	// yielding is set while the ready members wait for other schedulers.
	yielding bool
}

// openStart makes the next placements of a gang wait for each other, unless they do already.
func (pl *placer) openStart(key string, needed int) {
	if pl.starts[key] == nil && needed > 1 {
		pl.starts[key] = &gangStart{key: key, needed: needed, members: map[types.UID]bool{}}
	}
}

// joinStart adds a placement to its gang's start, if there is one. It
// reports false if that has failed, and its members have yet to give their room back.
func (pl *placer) joinStart(p *placement) bool {
	start := pl.starts[p.GangKey]
	if start == nil {
		return true
	}
	if start.failure != nil {
		return false
	}
	p.start = start
	start.members[p.pod.UID] = true
	start.left++
	return true
}

// startFailure returns why a placement's gang will not start, or nil.
func (p *placement) startFailure() error {
	if p.start == nil {
		return nil
	}
	return p.start.failure
}

// bindWithGang binds a placement that is ready, as soon as enough members of its gang are.
func (pl *placer) bindWithGang(p *placement) {
	start := p.start
	if start == nil || pl.starts[start.key] != start {
		pl.goSecond(p, pl.bind)
		return
	}
	start.ready = append(start.ready, p)
	switch {
	case len(start.ready) < start.needed, start.yielding:
	case slices.ContainsFunc(start.ready, pl.yielder.contested):
		start.yielding = true
		pl.yielder.yield(slices.Clone(start.ready), func(ctx context.Context) {
			start.yielding = false
			pl.bindStart(start, func(member *placement) error { return pl.lostAfterYielding(ctx, member) })
		})
	default:
		pl.bindStart(start, pl.lostMeanwhile)
	}
}

// bindStart binds the ready members of a gang, if enough of them have not been lost.
func (pl *placer) bindStart(start *gangStart, lost func(*placement) error) {
	// Nothing has looked at them since they became ready, which may be minutes ago.
	for _, member := range slices.Clone(start.ready) {
		if start.failure != nil {
			break
		}
		if err := lost(member); err != nil {
			pl.undo(member, err)
		}
	}
	if len(start.ready) < start.needed {
		return
	}
	delete(pl.starts, start.key)
	for _, member := range start.ready {
		pl.bind(member)
	}
}

func (pl *placer) lostMeanwhile(p *placement) error {
	if pl.queue.Get(p.pod.UID) == nil || !pl.state.Assumed(p.pod.UID) {
		return errors.New("the pod is gone")
	}
	if _, exists := pl.state.Slot(p.Node); !exists {
		return fmt.Errorf("node %s is gone", p.Node)
	}
	if pl.yielder.overtaken(p) {
		return errRoomTaken
	}
	return nil
}

// withdraw takes a placement that is being undone out of its gang's start. If too few are left,
// it undoes those that are ready. The others learn of the failure when they next advance.
func (pl *placer) withdraw(p *placement, cause error) {
	start := p.start
	if start == nil || start.failure != nil || pl.starts[start.key] != start {
		return
	}
	start.left--
	start.ready = slices.DeleteFunc(start.ready, func(other *placement) bool { return other == p })
	if start.left >= start.needed {
		return
	}
	start.failure = fmt.Errorf("its gang cannot start, because of pod %s: %w", p.pod.Name, cause)
	ready := start.ready
	start.ready = nil
	for _, member := range ready {
		pl.undo(member, start.failure)
	}
}

// leaveStart is called once an undone placement has given its room back.
func (pl *placer) leaveStart(p *placement) {
	start := p.start
	if start == nil {
		return
	}
	delete(start.members, p.pod.UID)
	if len(start.members) == 0 && pl.starts[start.key] == start {
		delete(pl.starts, start.key)
	}
}
