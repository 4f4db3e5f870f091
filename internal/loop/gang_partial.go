package loop

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// partialAfter is how long after a refused bind its gang is looked at. The other binds have shown by then.
	partialAfter = 2 * time.Second
	// partialInterval is the time between reports of a gang that stays partly bound.
	partialInterval = time.Minute
)

// refusedBind is the latest bind that the API server refused to a member of one gang.
// A bind cannot be taken back, so all that the loop can do for the bound members is to say so.
type refusedBind struct {
	pod      *corev1.Pod
	cause    error
	reportAt time.Time
}

func (pl *placer) noteRefusedBind(p *placement, cause error) {
	if p.GangKey == "" || pl.queue.Get(p.pod.UID) == nil {
		return
	}
	refused := pl.refused[p.GangKey]
	if refused == nil {
		refused = &refusedBind{reportAt: pl.now().Add(partialAfter)}
		pl.refused[p.GangKey] = refused
	}
	refused.pod = p.pod
	refused.cause = cause
}

// reportPartialGangs tells the members of each gang that a refused bind has left below its minimum.
func (pl *placer) reportPartialGangs(ctx context.Context) (again time.Duration) {
	again = idle
	for key, refused := range pl.refused {
		now := pl.now()
		if now.Before(refused.reportAt) {
			again = min(again, refused.reportAt.Sub(now))
			continue
		}
		if !pl.reportIfPartial(ctx, refused) {
			delete(pl.refused, key)
			continue
		}
		refused.reportAt = now.Add(partialInterval)
		again = min(again, partialInterval)
	}
	return again
}

func (pl *placer) reportIfPartial(ctx context.Context, refused *refusedBind) (partial bool) {
	if pl.queue.Get(refused.pod.UID) == nil {
		return false
	}
	gang, members := pl.evaluator.GangOf(ctx, refused.pod)
	if gang == nil || len(members) == 0 || len(members)+gang.Succeeded >= gang.Min {
		return false
	}
	note := fmt.Sprintf("Gang %s has only %d of the %d members that it needs bound. The bind of pod %s was refused: %v",
		gang.Name, len(members)+gang.Succeeded, gang.Min, refused.pod.Name, refused.cause)
	pl.log.Warn("A gang is partly bound", "gang", gang.Name, "pod", nameOf(refused.pod), "error", refused.cause)

	// Any other member whose bind is refused says so in its own status.
	members = append(members, refused.pod)
	if waiting := pl.queue.Group(gangGroup(gang.Key())); waiting != nil {
		for _, item := range waiting.Members() {
			if item.Pod.UID != refused.pod.UID {
				members = append(members, item.Pod)
			}
		}
	}
	for _, pod := range members {
		pl.report.event(pod, corev1.EventTypeWarning, "GangPartlyBound", note)
	}
	return true
}
