package kube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/pager"

	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

// catchUpPatience is how long the watches get before the server is asked again what they lack.
const catchUpPatience = 2 * time.Second

// written are the resources in which a leader records what it has given away.
var written = []string{"pods", "persistentvolumes", "persistentvolumeclaims", "resourceclaims"}

// versions holds objects' resource versions.
type versions map[types.UID]string

// TakeOver is Lead for a successor. The scheduler decides only once its watches show all that
// the last leader wrote, or it would give the same room away again. Call it at most once.
func (s *Scheduler) TakeOver() { close(s.elected) }

func (s *Scheduler) leadOnceCaughtUp(ctx context.Context) {
	select {
	case <-s.elected:
	case <-ctx.Done():
		return
	}
	var missing versions
	for ctx.Err() == nil {
		listed, err := s.listWritten(ctx)
		if err != nil {
			if ctx.Err() == nil {
				s.log.Warn("Cannot read the cluster to take over; will retry", "error", err)
			}
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
			continue
		}
		if missing == nil {
			missing = listed
		}
		// The watches may never show an object that has been deleted since.
		maps.DeleteFunc(missing, func(uid types.UID, _ string) bool { return listed[uid] == "" })
		if s.awaitVersions(ctx, missing) {
			s.Lead()
			return
		}
		s.log.Info("Waiting for the watches to catch up before scheduling", "objects", len(missing))
	}
}

func (s *Scheduler) listWritten(ctx context.Context) (versions, error) {
	listed := versions{}
	for _, kind := range kinds.All(s.client) {
		if !slices.Contains(written, kind.Resource) {
			continue
		}
		err := pager.New(kind.Source().ListWithContext).EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
			meta := object.(metav1.Object)
			listed[meta.GetUID()] = meta.GetResourceVersion()
			return nil
		})
		if err != nil && (!kind.Optional || !apierrors.IsNotFound(err)) {
			return nil, fmt.Errorf("list %s: %w", kind.Resource, err)
		}
	}
	return listed, nil
}

// awaitVersions removes from missing what the loop has seen, and reports whether that was all of it in time.
func (s *Scheduler) awaitVersions(ctx context.Context, missing versions) bool {
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, catchUpPatience, true, func(context.Context) (bool, error) {
		s.seenMu.Lock()
		defer s.seenMu.Unlock()
		maps.DeleteFunc(missing, func(uid types.UID, version string) bool {
			order, err := resourceversion.CompareResourceVersion(s.seen[uid], version)
			return s.seen[uid] == version || err == nil && order > 0
		})
		return len(missing) == 0, nil
	}) == nil
}

// noteVersion records a change that has been posted to the loop. Either object may be nil.
func (s *Scheduler) noteVersion(before, after runtime.Object) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	if meta, ok := before.(metav1.Object); ok {
		delete(s.seen, meta.GetUID())
	}
	if meta, ok := after.(metav1.Object); ok && s.seen != nil {
		s.seen[meta.GetUID()] = meta.GetResourceVersion()
	}
}
