package nominee

import (
	"cmp"
	"log/slog"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// RetryAfter is the pause before a write is repeated, because it failed or another has undone it.
const RetryAfter = 5 * time.Second

// maxSlotWrites is how many writes for Slots are under way at once. The Writer's other work would wait behind more.
const maxSlotWrites = 16

// Writer makes a Keeper's writes. Each method returns at once, is safe to repeat, and calls done once from any goroutine.
type Writer interface {
	// CreateNominated creates a pod, and then gives it its nominatedNodeName.
	CreateNominated(pod *corev1.Pod, done func(error))
	DeleteNominated(namespace, name string, done func(error))
}

// Options say where nominees are kept.
type Options struct {
	// Name is that of our scheduler.
	Name, Namespace string
	// Owner, if set, owns the nominees, so that they go when it does.
	Owner  *metav1.OwnerReference
	Writer Writer
}

// Keeper makes and deletes nominees. One goroutine owns it. It knows those of earlier leaders from the watch.
type Keeper struct {
	opts Options
	now  func() time.Time
	then func(func(error)) func(error)
	log  *slog.Logger

	records  map[string]*record // by name
	syncs    uint64
	warnedAt time.Time
}

// record is a nominee that exists, or may. It has one write under way at most, and ends once it is unwanted and gone.
type record struct {
	Room
	scheduler string
	wanted    bool
	nominated bool
	refused   bool // its latest create failed
	writing   bool
	retryAt   time.Time
	awaited   uint64 // the Sync that asked for it, until that has had an answer
}

// turn orders the writes: deletes, then creates in the order in which they were asked for, and last those that are repeated.
func (r *record) turn() uint64 {
	if r.wanted && r.awaited == 0 {
		return math.MaxUint64
	}
	return r.awaited
}

// NewKeeper starts nothing. then returns a callback that runs its argument on the Keeper's goroutine.
func NewKeeper(opts Options, now func() time.Time, then func(func(error)) func(error), log *slog.Logger) *Keeper {
	return &Keeper{opts: opts, now: now, then: then, log: log, records: map[string]*record{}}
}

// Any reports whether there may be a nominee.
func (k *Keeper) Any() bool { return len(k.records) > 0 }

// Owns reports whether a nominee is of our scheduler's making.
func (k *Keeper) Owns(pod *corev1.Pod) bool {
	return pod.Namespace == k.opts.Namespace && pod.Labels[Label] == k.opts.Name
}

// Observe follows a change to a nominee that the Keeper owns.
func (k *Keeper) Observe(pod *corev1.Pod, deleted bool) {
	r := k.records[pod.Name]
	if r == nil {
		r = &record{Room: Room{types.UID(pod.Annotations[holderAnnotation]), pod.Annotations[nodeAnnotation]}, scheduler: pod.Spec.SchedulerName}
		k.records[pod.Name] = r
	}
	// kube-scheduler clears the nomination when it preempts on that node for a more important pod.
	r.nominated = !deleted && pod.Status.NominatedNodeName != ""
	if deleted && !r.wanted && !r.writing {
		delete(k.records, pod.Name)
	}
}

// Sync gives each promise its nominees for each of the schedulers, and deletes those whose promise has ended.
// It returns its own number, for Answered.
func (k *Keeper) Sync(promises []Promise, schedulers []string) uint64 {
	k.syncs++
	promised := make(map[Room]Promise, len(promises))
	for _, p := range promises {
		for room, count := range p.nominees() {
			if _, shared := promised[room]; !shared {
				promised[room] = p
				k.add(p, room, count, schedulers)
			}
		}
	}
	for _, r := range k.records {
		if _, wanted := promised[r.Room]; wanted != r.wanted {
			r.wanted, r.retryAt, r.awaited = wanted, time.Time{}, 0
			if wanted && !r.nominated {
				r.awaited = k.syncs
			}
		}
	}
	k.write(promised)
	return k.syncs
}

// write begins the writes that are due.
func (k *Keeper) write(promised map[Room]Promise) {
	now, slotWrites := k.now(), 0
	var due []string
	changingHands := map[string]bool{} // the nodes that keep their old nominees until the new ones are in place
	for name, r := range k.records {
		if r.awaited != 0 && !r.ofSlots() {
			changingHands[r.Node] = true
		}
		if r.writing && r.ofSlots() {
			slotWrites++
		}
		if inPlace := r.wanted && r.nominated; !inPlace && !r.writing && !now.Before(r.retryAt) {
			due = append(due, name)
		}
	}
	slices.SortFunc(due, func(a, b string) int {
		return cmp.Or(cmp.Compare(k.records[a].turn(), k.records[b].turn()), cmp.Compare(a, b))
	})
	for _, name := range due {
		r := k.records[name]
		if !r.wanted && changingHands[r.Node] {
			continue
		}
		if r.ofSlots() {
			if slotWrites++; slotWrites > maxSlotWrites {
				continue
			}
		}
		if r.wanted {
			k.create(name, r, promised[r.Room])
		} else {
			k.delete(name, r)
		}
	}
}

func (k *Keeper) add(p Promise, room Room, count int64, schedulers []string) {
	for _, scheduler := range schedulers {
		for number := range count {
			if name := k.opts.nameOf(p, room, number, scheduler); k.records[name] == nil {
				k.records[name] = &record{Room: room, scheduler: scheduler}
			}
		}
	}
}

// Resign deletes the nominees unless they have an owner to go with. Should no leader follow, they would keep their room for good.
func (k *Keeper) Resign() {
	if k.opts.Owner != nil {
		return
	}
	for name, r := range k.records {
		if r.wanted = false; !r.writing {
			k.delete(name, r)
		}
	}
}

// Answered reports whether each nominee that a Sync has asked for, up to this one, is in place or has been refused.
// Those for Slots take long, so only those of some promises count.
func (k *Keeper) Answered(sync uint64, promises ...Promise) bool {
	rooms := roomsOf(promises)
	for _, r := range k.records {
		if r.awaited != 0 && r.awaited <= sync && (!r.ofSlots() || rooms[r.Room] > 0) {
			return false
		}
	}
	return true
}

// Refused reports whether the API server has refused a nominee of some promises.
func (k *Keeper) Refused(promises ...Promise) bool {
	rooms := roomsOf(promises)
	for _, r := range k.records {
		if r.refused && rooms[r.Room] > 0 {
			return true
		}
	}
	return false
}

func (k *Keeper) create(name string, r *record, p Promise) {
	r.writing = true
	k.opts.Writer.CreateNominated(k.opts.podFor(name, p, r.Room, r.scheduler), k.then(func(err error) {
		r.writing, r.nominated, r.refused, r.awaited = false, err == nil, err != nil, 0
		if r.wanted {
			r.retryAt = k.now().Add(RetryAfter)
		}
		k.warn(err)
	}))
}

func (k *Keeper) delete(name string, r *record) {
	r.writing, r.nominated = true, false
	k.opts.Writer.DeleteNominated(k.opts.Namespace, name, k.then(func(err error) {
		r.writing = false
		switch {
		case r.wanted: // the room has been promised again meanwhile
		case err == nil:
			delete(k.records, name)
		default:
			r.retryAt = k.now().Add(RetryAfter)
		}
		k.warn(err)
	}))
}

func (k *Keeper) warn(err error) {
	if now := k.now(); err != nil && now.Sub(k.warnedAt) >= time.Minute {
		k.warnedAt = now
		k.log.Warn("Cannot tell another scheduler which room is promised; will retry", "error", err)
	}
}
