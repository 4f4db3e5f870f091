package cluster

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A reclaim is the eviction of a pod by one of the same priority. Priority orders all other evictions,
// so they cannot go round in a circle. Reclaims could, and these limits stop them.
const (
	// ReclaimBar is how long a victim's owner may not evict the pods of the owner that evicted it.
	ReclaimBar = 10 * time.Minute
	// ReclaimsPerMinute is how many reclaims in one minute of the clock put off further ones.
	ReclaimsPerMinute = 300
)

// reclaims remembers the recent ones. Times are minutes, as Minute gives them.
type reclaims struct {
	evictors map[string]map[string]int64 // by the victim's workload and the evictor's, when it last happened
	minute   int64                       // of the latest reclaim
	inMinute int
}

// TopOwner names a pod's topmost known controller. A pod without one stands for itself, by name.
func (s *State) TopOwner(pod *Pod) string {
	owners := s.owners.chain(pod.controller)
	if len(owners) == 0 {
		return pod.Namespace + "/" + pod.Name
	}
	return owners[len(owners)-1].UID
}

// RecordEviction notes that a victim is about to be marked as preempted, for a pending pod.
func (s *State) RecordEviction(preemptor, victim *corev1.Pod, now time.Time) {
	evicted := s.pods[PodID(victim)]
	evictor := newPod(preemptor)
	if evicted == nil || evicted.Preempted || evicted.Priority != evictor.Priority {
		return
	}
	r := &s.reclaims
	if minute := Minute(now); minute != r.minute || r.evictors == nil {
		r.startMinute(minute)
	}
	r.inMinute++
	workload := s.TopOwner(evicted)
	if r.evictors[workload] == nil {
		r.evictors[workload] = map[string]int64{}
	}
	r.evictors[workload][s.TopOwner(evictor)] = r.minute
}

func (r *reclaims) startMinute(minute int64) {
	r.minute = minute
	r.inMinute = 0
	if r.evictors == nil {
		r.evictors = map[string]map[string]int64{}
	}
	maps.DeleteFunc(r.evictors, func(_ string, evictors map[string]int64) bool {
		maps.DeleteFunc(evictors, func(_ string, at int64) bool { return !stillBars(at, minute) })
		return len(evictors) == 0
	})
}

func stillBars(at, minute int64) bool { return minute-at <= int64(ReclaimBar/time.Second) }

// RecentReclaims reports whether a limit may be in force, which a later minute could lift.
func (s *State) RecentReclaims(minute int64) bool {
	return s.reclaims.evictors != nil && stillBars(s.reclaims.minute, minute)
}

// ReclaimsUsedUp reports whether this minute has had its share of reclaims.
func (s *State) ReclaimsUsedUp(minute int64) bool {
	return s.reclaims.minute == minute && s.reclaims.inMinute >= ReclaimsPerMinute
}

// BarredWorkloads returns those from which a pod may not reclaim: its own, those that
// recently evicted that, those that evicted one of these, and so on.
func (s *State) BarredWorkloads(pod *Pod, minute int64) map[string]bool {
	own := s.TopOwner(pod)
	barred := map[string]bool{own: true}
	for queue := []string{own}; len(queue) > 0; queue = queue[1:] {
		for evictor, at := range s.reclaims.evictors[queue[0]] {
			if !barred[evictor] && stillBars(at, minute) {
				barred[evictor] = true
				queue = append(queue, evictor)
			}
		}
	}
	return barred
}
