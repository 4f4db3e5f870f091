package loop

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

// PlaceInLine says when a pod's turn would come among some pending pods, of which it is one: 1 for the first.
// It also counts the turns. A gang that has yet to start has one turn, that of the last member that it needs.
func PlaceInLine(ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod, pending []*corev1.Pod, now time.Time) (place, turns int) {
	line := queue.New(queue.Options{Now: func() time.Time { return now }})
	for _, other := range pending {
		line.Add(other)
		if item := line.Get(other.UID); item.State() == queue.Active {
			ranking, _ := e.Ranking(ctx, other)
			line.SetRank(item, ranking.Standing(), ranking.Rank())
		}
	}
	own := ""
	if gang, _ := e.GangOf(ctx, pod); gang != nil && gang.Together {
		own = gang.Key()
	}
	members := map[string]int{}
	for item, _ := line.Next(); item != nil; item, _ = line.Next() {
		line.Remove(item.Pod.UID)
		isOwn := item.Pod.UID == pod.UID
		if gang, _ := e.GangOf(ctx, item.Pod); gang != nil && gang.Together {
			if members[gang.Key()]++; members[gang.Key()]+gang.Placed != gang.Min {
				continue
			}
			isOwn = gang.Key() == own
		}
		if turns++; isOwn {
			place = turns
		}
	}
	return place, turns
}
