package stream

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// World is where a stream is played: a cluster in memory, or a real one.
type World interface {
	Now() time.Time
	// After calls do later, and never during another call into this package.
	After(d time.Duration, do func())
	Create(object runtime.Object)
	// Delete removes an object at once.
	Delete(object runtime.Object)
}

// Player is the jobs' controller. As the Job controller does, it replaces a pod as soon as that is being deleted.
// It deletes a job's pods once their work is done, and a pod's claim some time after the pod.
type Player struct {
	*Checker
	world World
	lag   time.Duration
	made  int
	jobs  map[*Job]*progress
}

// progress is how far a job has come.
type progress struct {
	left  time.Duration
	since time.Time // when it last began to work; zero while it cannot
	turn  int       // counts those beginnings, so that an older timer does nothing
	done  bool
}

// Play has the jobs arrive in a world. The caller passes each change there to Observe.
// lag is how long the controller takes to act.
func (s *Stream) Play(world World, lag time.Duration) *Player {
	p := &Player{Checker: newChecker(s, world.Now), world: world, lag: lag, jobs: map[*Job]*progress{}}
	for _, job := range s.Jobs {
		p.jobs[job] = &progress{left: job.Work}
		world.After(job.Arrives, func() {
			for _, m := range job.Members {
				p.create(job, m)
			}
		})
	}
	return p
}

func (p *Player) create(job *Job, m Member) {
	if p.jobs[job].done {
		return
	}
	p.made++
	name := fmt.Sprint(m.Name, "-", p.made)
	if claim := m.Claim(name); claim != nil {
		p.world.Create(claim)
	}
	p.world.Create(job.Pod(m, name))
}

// Observe takes in a change. before is nil for a new object, and after for a deleted one.
func (p *Player) Observe(before, after runtime.Object) {
	p.observe(before, after)
	was, _ := before.(*corev1.Pod)
	is, _ := after.(*corev1.Pod)
	object := cmp.Or(is, was)
	if object == nil {
		return
	}
	job, m := p.memberOf(object)
	if was != nil && was.DeletionTimestamp == nil && (is == nil || is.DeletionTimestamp != nil) {
		p.world.After(p.lag, func() { p.create(job, m) })
	}
	if was != nil && was.DeletionTimestamp == nil && is != nil && is.DeletionTimestamp != nil && p.taken[is.Name] {
		others := p.running(job)
		p.world.After(goneWholeWithin, func() { p.checkGoneWhole(job, is.Name, others) })
	}
	if claim := m.Claim(object.Name); claim != nil && is == nil {
		p.world.After(p.lag, func() { p.world.Delete(claim) })
	}
	p.follow(job)
}

// follow starts or stops a job's work.
func (p *Player) follow(job *Job) {
	at, now := p.jobs[job], p.world.Now()
	switch works := len(p.running(job)) >= job.Min && !at.done; {
	case works && at.since.IsZero():
		at.since = now
		at.turn++
		turn := at.turn
		p.world.After(at.left, func() {
			if at.turn == turn && !at.since.IsZero() {
				p.finish(job)
			}
		})
	case !works && !at.since.IsZero():
		at.left -= now.Sub(at.since)
		at.since = time.Time{}
	}
}

func (p *Player) finish(job *Job) {
	p.jobs[job].done = true
	for _, pod := range p.podsWhere(func(pod *pod) bool { return pod.job == job && !pod.leaving }) {
		p.world.Delete(pod.object)
	}
}

// Fail deletes the nth running pod, counted round, if there is any.
func (p *Player) Fail(n int) {
	if running := p.podsWhere((*pod).runs); len(running) > 0 {
		p.world.Delete(running[n%len(running)].object)
	}
}

// Unfinished describes the jobs that have work left.
func (p *Player) Unfinished() (jobs []string) {
	for _, job := range p.stream.Jobs {
		if p.jobs[job].done {
			continue
		}
		text := fmt.Sprintf("%+v", *job)
		for _, pod := range p.podsWhere(func(pod *pod) bool { return pod.job == job }) {
			text += fmt.Sprintf("\n\t%s on %q: %v", pod.object.Name, pod.node, pod.object.Status.Conditions)
		}
		jobs = append(jobs, text)
	}
	return jobs
}
