package stream

import (
	"slices"
	"strings"
)

// The checks in this file compare a decision with the state that it was made in. So the caller must know that the
// scheduler has seen every change, and that all its earlier writes have landed.

// used returns what each node has in use, were some pods gone. A device is in use until its claim is freed.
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
			used[node] = used[node].plus(Size{Devices: int64(len(devices))})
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
		if len(placed) >= job.Min || next == len(waiting) {
			return len(placed) >= job.Min
		}
		p := *waiting[next]
		for _, p.node = range nodes {
			before := used[p.node]
			apart := slices.ContainsFunc(placed, func(other *pod) bool {
				return (job.OneRack || p.InRackPart && other.InRackPart) && c.rackOf(other.node) != c.rackOf(p.node)
			})
			if apart || !before.plus(p.Size).fitsNode() {
				continue
			}
			used[p.node], placed = before.plus(p.Size), append(placed, &p)
			found := try(next + 1)
			used[p.node], placed = before, placed[:len(placed)-1]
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

// unhindered reports whether no other job can have room promised that is kept from this one.
func (c *Checker) unhindered(job *Job) bool {
	lowest, _ := job.priorities()
	nominated := c.podsWhere(func(p *pod) bool {
		promised := p.Priority >= lowest && p.object.Status.NominatedNodeName != ""
		return p.waits() && p.job != job && (promised || c.placing[p.object.Name])
	})
	return len(nominated) == 0 && !slices.ContainsFunc(c.waitingJobs(), func(other *Job) bool {
		_, highest := other.priorities()
		return other != job && highest >= lowest && (other.Holds || c.stream.AnyGangHolds && other.isGang() || c.cleared[other])
	})
}

func (c *Checker) nodes() []string { return slices.Concat(c.stream.Racks...) }

func nobody(*pod) bool { return false }

// AtRest checks a cluster in which the scheduler has nothing left to do.
func (c *Checker) AtRest() {
	for _, job := range c.waitingJobs() {
		if !c.unhindered(job) {
			continue
		}
		c.Checked["rest"]++
		if c.couldStart(job, c.used(nobody), c.nodes()) {
			c.fault("%+v waits, though there is room for it", *job)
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

// Needed checks that a job would have no room if any one of its victims stayed. Call it before Evicting.
func (c *Checker) Needed(preemptor string, names []string) {
	job := c.pods[preemptor].job
	if !c.unhindered(job) || len(c.running(job)) >= job.Min {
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
			return slices.Contains(victims, p) && p != stays && (p.job != stays.job || !p.job.Whole)
		}
		if !stays.leaving && c.couldStart(job, c.used(gone), touched) {
			c.fault("%s evicts %v, though %s could stay beside %+v", preemptor, names, stays.object.Name, *job)
		}
	}
}

// Reclaiming checks that a team loses pods to another only while it is over its quota. Call it before Evicting.
func (c *Checker) Reclaiming(preemptor string, names []string) {
	used := map[string]int64{}
	for _, p := range c.pods {
		if p.runs() || p.waits() && c.cleared[p.job] {
			used[p.job.Team] += p.Size.CPUs
		}
	}
	for _, v := range c.podsWhere(func(p *pod) bool { return slices.Contains(names, p.object.Name) && p.runs() }) {
		if v.job.Team == c.pods[preemptor].job.Team {
			continue
		}
		if c.Checked["quota"]++; used[v.job.Team] <= quota {
			c.fault("%s evicts %s, whose team uses %d of its %d CPUs", preemptor, v.object.Name, used[v.job.Team], quota)
		}
	}
}
