package loop

import (
	"context"
	"slices"
	"time"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/queue"
)

const (
	// rerankBudget bounds the time before each attempt that goes into following counts.
	// Classes that it leaves out keep their ranks, and are the first to be looked at next time.
	rerankBudget = 5 * time.Millisecond
	// minReranks is how many classes are ranked again whatever that takes, so that a slow machine changes no order.
	minReranks = 8
)

// rank runs a pod's queue_rank rules. That takes a step of its own, so that a slow rule can put the pod's siblings last.
func (l *Loop) rank(ctx context.Context, item *queue.Item) {
	watch := startStopwatch(l.workClock)
	ranking, errs := l.evaluator.Ranking(ctx, item.Pod)
	took := watch.stop()
	if ranking.Class() == "" {
		l.queue.SetRank(item, ranking.Standing(), ranking.Rank())
	} else {
		l.queue.SetRankClass(item, ranking.Standing(), ranking.Class(), ranking.Rank(), ranking)
	}
	item.RankErrors = errs
	l.report.errors(item.Pod, errs)
	l.demoteIfSlow(item.Pod, took, errs)
}

// next returns the pod to work on, as queue.Next does, by ranks that follow the counts and the holds as they are now.
func (l *Loop) next(ctx context.Context) (*queue.Item, time.Time) {
	if holders := l.state.Ledger.Holders(); !slices.Equal(holders, l.holders) {
		if l.holders = holders; l.evaluator.RanksFollowHolds() {
			l.queue.Rerank()
		}
	}
	item, readyAt := l.queue.Next()
	if item == nil || !item.Ranked() || !l.queue.HasRankClasses() {
		return item, readyAt
	}
	watch := startStopwatch(l.workClock)
	defer watch.stop()
	minute := evaluator.Minute(l.opts.Evaluator.Now())
	reranked := 0
	l.queue.VisitRankClasses(func(class *queue.RankClass) bool {
		ranking := class.Record.(*evaluator.Ranking)
		if !l.evaluator.Rerank(ctx, ranking, minute) {
			return true
		}
		class.Rank = ranking.Rank()
		reranked++
		return reranked < minReranks || watch.elapsed() < rerankBudget
	})
	return l.queue.Next()
}
