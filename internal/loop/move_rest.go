package loop

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// everyWorkload is the key of a rest that holds for the whole cluster.
const everyWorkload = "*"

// restMemory is how long after its end a rest still makes the next one longer.
const restMemory = 24 * time.Hour

// restLength is that of a first rest, and the most that doubling makes of it.
type restLength struct{ first, most time.Duration }

var (
	afterRefusal = restLength{5 * time.Second, 5 * time.Minute}
	afterAstray  = restLength{time.Minute, 6 * time.Hour}
	withoutRight = restLength{10 * time.Second, 30 * time.Second}
	// afterMove slows down rules that pass pods back and forth.
	afterMove = restLength{10 * time.Second, 6 * time.Hour}
)

// rest is a time in which a workload, or one pod, is not moved.
type rest struct {
	until  time.Time
	times  int
	why    string
	length restLength
}

// rests are by workload, or by the UID of a replacement.
type rests struct {
	byKey map[string]*rest
	next  time.Time // when the first of them ends; zero if all have
}

func (rs *rests) begin(now time.Time, key string, length restLength, why string) {
	r := rs.byKey[key]
	if r == nil || r.length != length && length != afterRefusal {
		r = &rest{length: length}
		rs.byKey[key] = r
	}
	r.until, r.why = now.Add(min(length.first<<min(r.times, 16), length.most)), why
	r.times++
	if rs.next.IsZero() || r.until.Before(rs.next) {
		rs.next = r.until
	}
}

// succeed clears a workload's record, and has the replacement rest for longer than the pod that it replaces did.
func (rs *rests) succeed(now time.Time, workload string, moved, replacement types.UID) {
	delete(rs.byKey, workload)
	delete(rs.byKey, everyWorkload)
	earlier := rs.byKey[string(moved)]
	delete(rs.byKey, string(moved))
	if replacement == "" {
		return
	}
	if earlier != nil {
		rs.byKey[string(replacement)] = earlier
	}
	rs.begin(now, string(replacement), afterMove, "it was moved lately")
}

func (rs *rests) forgetSuccesses() {
	maps.DeleteFunc(rs.byKey, func(_ string, r *rest) bool { return r.length == afterMove })
}

func (rs *rests) why(now time.Time, keys ...string) string {
	for _, key := range keys {
		if r := rs.byKey[key]; r != nil && now.Before(r.until) {
			return r.why
		}
	}
	return ""
}

// expire counts in ended if a rest has ended since the last call. It returns the time until the next does.
func (rs *rests) expire(now time.Time, ended *uint64) time.Duration {
	if !rs.next.IsZero() && !now.Before(rs.next) {
		*ended++
		rs.next = time.Time{}
		for key, r := range rs.byKey {
			if now.Sub(r.until) > restMemory {
				delete(rs.byKey, key)
			} else if r.until.After(now) && (rs.next.IsZero() || r.until.Before(rs.next)) {
				rs.next = r.until
			}
		}
	}
	if rs.next.IsZero() {
		return idle
	}
	return rs.next.Sub(now)
}
