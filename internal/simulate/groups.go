package simulate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/controllers"
)

// group is one of a LeaderWorkerSet, in a rollout.
type group struct {
	controllers.Group
	begun bool
}

func (r *roller) started(g *group) bool {
	return g.begun && !slices.ContainsFunc(g.New, func(next controllers.NewPod) bool { return !r.available(next.Pod()) })
}

// stepByGroup creates the missing groups at once. It replaces the others from the highest ordinal down, as far
// below the last ready one as the surge and the unavailability reach. It reports whether a group came or went.
func (r *roller) stepByGroup() (changed bool) {
	r.removeOld()
	left, surplus := 0, 0
	for _, g := range r.groups {
		if g.Surplus {
			surplus++
		} else if !r.started(g) {
			left++
		}
	}
	// Near the end, the controller gives back the surge that availability no longer needs.
	for ; left <= r.plan.MaxSurge && surplus > max(left-r.plan.MaxUnavailable, 0); surplus-- {
		for _, next := range r.groups[0].New {
			r.remove(next.Pod())
		}
		r.groups, changed = r.groups[1:], true
	}

	reach, allReady := r.plan.MaxUnavailable+surplus, true
	for _, g := range r.groups {
		if allReady = allReady && r.started(g); !allReady {
			reach--
		}
		if !g.begun && (reach >= 0 || len(g.Old) == 0) {
			r.beginGroup(g)
			changed = true
		}
	}
	return changed
}

func (r *roller) beginGroup(g *group) {
	g.begun = true
	r.begin(false, func(next controllers.NewPod) bool { return slices.Contains(g.New, next) })
	for _, pod := range g.Old {
		r.remove(pod)
	}
	if !g.Surplus {
		return
	}
	for _, next := range g.New {
		r.remove(next.Replaces)
		r.create(next.Pod(), "", next.Claims()...)
	}
}

// surgePods returns those of the groups that exist only during the rollout.
func (r *roller) surgePods() (pods []*corev1.Pod) {
	for _, g := range r.groups {
		for _, next := range g.New {
			if g.Surplus && g.begun {
				pods = append(pods, next.Pod())
			}
		}
	}
	return pods
}
