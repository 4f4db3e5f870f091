package stream

import (
	"slices"
	"strings"
	"time"
)

// The checks in this file compare a decision with the state that it was made in. So the caller must know that the
// scheduler has seen every change, and that all its earlier writes have landed.

// used returns what each node has in use, were some pods gone. A device is in use until its claim is freed.
// The links are under the name of their pool.
func (c *Checker) used(gone func(*pod) bool) map[string]Size {
	used := map[string]Size{}
	for _, p := range c.pods {
		if p.node != "" && !gone(p) {
			used[p.node] = used[p.node].plus(Size{CPUs: p.Size.CPUs, GPUs: p.Size.GPUs})
		}
	}
	for name, devices := range c.claims {
		if p := c.pods[name]; p == nil || !gone(p) {
			node, _, _ := strings.Cut(devices[0], "/")
			size := Size{Devices: int64(len(devices))}
			if node == links {
				size = Size{Links: size.Devices}
			}
			used[node] = used[node].plus(size)
		}
	}
	return used
}

// couldStart reports whether a job's waiting pods could give it the members that it lacks, on some nodes that are
// used so much. It tries every arrangement.
func (c *Checker) couldStart(job *Job, used map[string]Size, nodes []string) bool {
	waiting := c.podsWhere(func(p *pod) bool { return p.job == job && p.waits() })
	placed := c.running(job)
	var try func(next int) bool
	try = func(next int) bool {
		if len(placed) >= job.Min || len(placed)+len(waiting)-next < job.Min {
			return len(placed) >= job.Min
		}
		p := *waiting[next]
		for _, p.node = range nodes {
			before, pool := used[p.node], used[links]
			apart := slices.ContainsFunc(placed, func(other *pod) bool { return c.apart(&p, other) })
			if apart || !before.plus(p.Size).fitsNode() || pool.Links+p.Size.Links > poolLinks {
				continue
			}
			used[p.node], used[links], placed = before.plus(p.Size), pool.plus(p.Size), append(placed, &p)
			found := try(next + 1)
			used[p.node], used[links], placed = before, pool, placed[:len(placed)-1]
			if found {
				return true
			}
		}
		return try(next + 1)
	}
	return len(placed) < job.Min && try(0)
}

// waitingJobs lists those that have a pending pod and lack members.
func (c *Checker) waitingJobs() (jobs []*Job) {
	for _, p := range c.podsWhere((*pod).waits) {
		if !slices.Contains(jobs, p.job) && len(c.running(p.job)) < p.job.Min {
			jobs = append(jobs, p.job)
		}
	}
	return jobs
}

// unhindered reports whether no room can be promised that is kept from a job. If it lacks one member and has several
// that wait, each goes by itself, and what one has evicted for is kept from the others.
func (c *Checker) unhindered(job *Job) bool {
	lowest, _ := job.priorities()
	waiting := c.podsWhere(func(p *pod) bool { return p.job == job && p.waits() })
	singly := len(waiting) > 1 && len(c.running(job)) == job.Min-1 && !job.OneRack && !job.Holds
	nominated := c.podsWhere(func(p *pod) bool {
		promised := p.Priority >= lowest && p.object.Status.NominatedNodeName != ""
		return p.waits() && (promised && (p.job != job || singly) || p.job != job && c.placing[p.object.Name])
	})
	return len(nominated) == 0 && !slices.ContainsFunc(c.waitingJobs(), func(other *Job) bool {
		_, highest := other.priorities()
		return other != job && highest >= lowest && (other.Holds || c.stream.AnyGangHolds && other.isGang() || c.cleared[other])
	})
}

func (c *Checker) nodes() []string { return slices.Concat(c.stream.Racks...) }

// hasRoom reports whether a pod runs, or is about to be bound.
func (c *Checker) hasRoom(p *pod) bool { return p.runs() || p.waits() && c.placing[p.object.Name] }

func nobody(*pod) bool { return false }

// AtRest checks a cluster in which the scheduler has nothing left to do.
func (c *Checker) AtRest() {
	clear(c.settled)
	for _, job := range c.waitingJobs() {
		if !c.unhindered(job) {
			continue
		}
		c.Checked["rest"]++
		if c.couldStart(job, c.used(nobody), c.nodes()) {
			c.fault("%+v waits, though there is room for it", *job)
		} else if victims := c.sureVictims(job); len(victims) > 0 {
			c.fault("%+v waits, though it could evict among %v", *job, victims)
		}
		lowest, _ := job.priorities()
		mayEnd := func(p *pod) bool { return p.job != job && p.Priority <= lowest }
		c.settled[job] = job.Holds && !c.stream.AnyGangHolds && !c.cleared[job] && c.couldStart(job, c.used(mayEnd), c.nodes())
	}
}

// sureVictims names pods that no rule spares and without which a job could start, or returns nil. Those are either its
// own team's of lower priority, or one of a team that borrows.
func (c *Checker) sureVictims(job *Job) (names []string) {
	if job.Polite || c.cleared[job] {
		return nil
	}
	lowest, highest := job.priorities()
	evictable := func(p *pod) bool {
		// min_run_time goes by whole minutes.
		started := p.object.Status.StartTime
		mature := started != nil && started.Time.Before(c.now().Truncate(time.Minute))
		return p.runs() && p.job != job && !p.job.Protected && !c.whole(p.job) && mature
	}
	choices := [][]*pod{c.podsWhere(func(p *pod) bool { return evictable(p) && p.job.Team == job.Team && p.Priority < lowest })}
	used := c.charged(func(p *pod) bool { return p.runs() || p.waits() && (p.job == job || c.cleared[p.job]) })
	running := c.charged((*pod).runs)
	asks := c.charged(func(p *pod) bool { return p.job == job && p.waits() })[job.Team]
	for _, p := range c.podsWhere(evictable) {
		amount, quota := c.stream.charge(p.Size)
		reclaims := asks > 0 && used[job.Team] <= quota && amount > 0 && running[p.job.Team] > quota
		if reclaims && lowest == highest && p.Priority == lowest && !c.hasEvicted[p.job] && job.Min == len(job.Members) {
			choices = append(choices, []*pod{p})
		}
	}
	for _, victims := range choices {
		if len(victims) == 0 {
			continue
		}
		c.Checked["could evict"]++
		if c.couldStart(job, c.used(func(p *pod) bool { return slices.Contains(victims, p) }), c.nodes()) {
			for _, v := range victims {
				names = append(names, v.object.Name)
			}
			break
		}
	}
	return names
}

// charged sums, by team, what some pods count against its quota.
func (c *Checker) charged(counts func(*pod) bool) map[string]int64 {
	used := map[string]int64{}
	for _, p := range c.podsWhere(counts) {
		amount, _ := c.stream.charge(p.Size)
		used[p.job.Team] += amount
	}
	return used
}

// checkLinks checks that a job does not start with links that a gang holds. Only a lower priority, or the same in
// the same team, is sure to have no right to them.
func (c *Checker) checkLinks(p *pod) {
	if p.job.StatesRunTime || p.Size.Links == 0 || len(c.running(p.job)) > 0 {
		return
	}
	_, own := p.job.priorities()
	for job, holds := range c.settled {
		lowest, _ := job.priorities()
		behind := own < lowest || own == lowest && p.job.Team == job.Team
		if !holds || !behind || job == p.job || job.Min < len(job.Members) || !c.unhindered(job) {
			continue
		}
		c.Checked["links"]++
		all := p.Size
		for _, m := range job.Members {
			all = all.plus(m.Size)
		}
		if all.Links > poolLinks {
			c.fault("%s takes links that %+v holds", p.object.Name, *job)
		}
	}
}

// Placing checks that no job of higher priority could use the room that a pod is about to get.
func (c *Checker) Placing(name string) {
	p := c.pods[name]
	defer func() { c.placing[name] = true }()
	if p == nil || c.cleared[p.job] { // the room was made for it
		return
	}
	c.checkLinks(p)
	for _, job := range c.waitingJobs() {
		if lowest, _ := job.priorities(); lowest <= p.Priority || job == p.job || !c.unhindered(job) {
			continue
		}
		c.Checked["order"]++
		if c.couldStart(job, c.used(nobody), c.nodes()) {
			c.fault("%s is placed before %+v, which has a higher priority and room", name, *job)
		}
	}
}

// Needed checks that a job would have no room, or no right to reclaim it, if any one of its victims stayed.
// Call it before Evicting.
func (c *Checker) Needed(preemptor string, names []string) {
	job := c.pods[preemptor].job
	if !c.unhindered(job) || len(c.podsWhere(func(p *pod) bool { return p.job == job && c.hasRoom(p) })) >= job.Min {
		return
	}
	c.Checked["needed"]++
	if c.couldStart(job, c.used(nobody), c.nodes()) {
		c.fault("%s evicts %v, though there is room for %+v", preemptor, names, *job)
	}
	victims := c.podsWhere(func(p *pod) bool { return slices.Contains(names, p.object.Name) })
	var touched []string
	for _, v := range victims {
		touched = append(touched, v.node)
	}
	for _, stays := range victims {
		gone := func(p *pod) bool {
			return slices.Contains(victims, p) && p != stays && (p.job != stays.job || !c.whole(p.job))
		}
		if !stays.leaving && c.beyondQuota(job, gone) == nil && c.couldStart(job, c.used(gone), touched) {
			c.fault("%s evicts %v, though %s could stay beside %+v", preemptor, names, stays.object.Name, *job)
		}
	}
}

// Reclaiming checks that a team loses pods to another only while it is over its quota, and at one priority only to
// a job that is all within its own. Call it before Evicting.
func (c *Checker) Reclaiming(preemptor string, names []string) {
	by := c.pods[preemptor].job
	used := c.charged(func(p *pod) bool { return c.hasRoom(p) || p.waits() && c.cleared[p.job] })
	isVictim := func(p *pod) bool { return slices.Contains(names, p.object.Name) }
	for _, v := range c.podsWhere(func(p *pod) bool { return isVictim(p) && p.runs() }) {
		amount, quota := c.stream.charge(v.Size)
		if v.job.Team == by.Team || amount == 0 {
			continue
		}
		if c.Checked["quota"]++; used[v.job.Team] <= quota {
			c.fault("%s evicts %s, whose team uses %d of its quota of %d", preemptor, v.object.Name, used[v.job.Team], quota)
		}
	}
	for _, v := range c.beyondQuota(by, isVictim) {
		c.fault("%s evicts %s, and takes its own team beyond its quota", preemptor, v.object.Name)
	}
}

// beyondQuota returns the victims that a job would reclaim at its own priority, if it is not all within its quota once
// they have gone. Otherwise it returns nil.
func (c *Checker) beyondQuota(by *Job, isVictim func(*pod) bool) []*pod {
	needed := c.charged(func(p *pod) bool {
		return p.runs() && !isVictim(p) || p.waits() && p.job == by && by.Min == len(by.Members)
	})
	_, highest := by.priorities()
	return c.podsWhere(func(v *pod) bool {
		amount, quota := c.stream.charge(v.Size)
		reclaimed := isVictim(v) && v.runs() && v.job.Team != by.Team && amount > 0 && v.Priority == highest
		return reclaimed && needed[by.Team] > quota
	})
}
