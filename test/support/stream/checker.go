package stream

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxEvictions is how often one member may be evicted before that counts as a loop.
const maxEvictions = 12

// goneWholeWithin is how long the rest of a gang may outlast its first victim, while writes hang and fail.
const goneWholeWithin = 40 * time.Second

// Checker keeps its own record of the cluster, and notes what a scheduler must never do.
type Checker struct {
	// Faults describes each violation.
	Faults []string
	// Checked counts how often each kind of check had something to judge.
	Checked map[string]int
	// WritesLand tells that no write hangs or fails. A pod that is marked for eviction is then as good as deleted.
	WritesLand bool

	stream  *Stream
	now     func() time.Time
	members map[string]memberOfJob
	pods    map[string]*pod     // by name
	claims  map[string][]string // the allocated devices, as node/device, by the claim's name
	evicted map[string]int      // by member
	// cleared has the jobs for which pods were evicted, until they have all the members that they need.
	cleared    map[*Job]bool
	hasEvicted map[*Job]bool
	// settled has the jobs that were sure to hold room when the scheduler last came to rest, and still have the same pods.
	settled map[*Job]bool
	// placing has the pods that have been given room and are not bound yet.
	placing map[string]bool
	// taken has the pods that a preemptor has chosen together with their whole gang.
	taken map[string]bool
}

type memberOfJob struct {
	Member
	job *Job
}

// pod is one that exists.
type pod struct {
	memberOfJob
	object  *corev1.Pod
	node    string
	leaving bool
}

func (p *pod) runs() bool  { return p.node != "" && !p.leaving }
func (p *pod) waits() bool { return p.node == "" && !p.leaving }

func newChecker(s *Stream, now func() time.Time) *Checker {
	c := &Checker{
		stream: s, now: now, Checked: map[string]int{}, members: map[string]memberOfJob{}, pods: map[string]*pod{},
		claims: map[string][]string{}, evicted: map[string]int{}, cleared: map[*Job]bool{}, placing: map[string]bool{},
		hasEvicted: map[*Job]bool{}, settled: map[*Job]bool{}, taken: map[string]bool{},
	}
	for _, job := range s.Jobs {
		for _, m := range job.Members {
			c.members[m.Name] = memberOfJob{m, job}
		}
	}
	return c
}

func (c *Checker) fault(format string, args ...any) {
	c.Faults = append(c.Faults, c.now().UTC().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (c *Checker) memberOf(object *corev1.Pod) (*Job, Member) {
	m := c.members[object.Labels["member"]]
	return m.job, m.Member
}

// podsWhere lists pods by name.
func (c *Checker) podsWhere(test func(*pod) bool) (pods []*pod) {
	for _, p := range c.pods {
		if test(p) {
			pods = append(pods, p)
		}
	}
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Compare(a.object.Name, b.object.Name) })
	return pods
}

func (c *Checker) running(job *Job) []*pod {
	return c.podsWhere(func(p *pod) bool { return p.job == job && p.runs() })
}

func (c *Checker) rackOf(node string) int {
	return slices.IndexFunc(c.stream.Racks, func(rack []string) bool { return slices.Contains(rack, node) })
}

// apart reports whether two members of a job are in different racks, though they must share one.
func (c *Checker) apart(a, b *pod) bool {
	return (a.job.OneRack || a.Part != "" && a.Part == b.Part) && c.rackOf(a.node) != c.rackOf(b.node)
}

// whole reports whether some running member asks for a job to be evicted whole.
func (c *Checker) whole(job *Job) bool {
	return slices.ContainsFunc(c.running(job), func(p *pod) bool { return p.Whole })
}

func (c *Checker) observe(before, after runtime.Object) {
	switch object := cmp.Or(after, before).(type) {
	case *resourcev1.ResourceClaim:
		c.observeClaim(object, after != nil)
	case *corev1.Pod:
		known := c.pods[object.Name]
		if job, _ := c.memberOf(object); after == nil || known == nil || object.Spec.NodeName != "" {
			delete(c.settled, job)
		}
		if after == nil {
			delete(c.pods, object.Name)
			return
		}
		isMark := func(condition corev1.PodCondition) bool { return condition.Type == corev1.DisruptionTarget }
		leaving := object.DeletionTimestamp != nil || c.WritesLand && slices.ContainsFunc(object.Status.Conditions, isMark)
		p := &pod{c.members[object.Labels["member"]], object, object.Spec.NodeName, leaving}
		c.pods[object.Name] = p
		if p.node != "" && (known == nil || known.node == "") {
			c.checkBind(p)
		}
	}
}

func (c *Checker) observeClaim(claim *resourcev1.ResourceClaim, exists bool) {
	delete(c.claims, claim.Name)
	if !exists || claim.Status.Allocation == nil {
		return
	}
	var devices []string
	for _, result := range claim.Status.Allocation.Devices.Results {
		devices = append(devices, result.Pool+"/"+result.Device)
	}
	for other, taken := range c.claims {
		if slices.ContainsFunc(devices, func(device string) bool { return slices.Contains(taken, device) }) {
			c.fault("claims %s and %s have one device: %v and %v", claim.Name, other, devices, taken)
		}
	}
	c.claims[claim.Name] = devices
}

func (c *Checker) checkBind(p *pod) {
	c.Checked["bind"]++
	var used Size
	for _, other := range c.podsWhere(func(other *pod) bool { return other.node == p.node }) {
		used = used.plus(other.Size)
	}
	if !used.fitsNode() {
		c.fault("%s overfills node %s: %+v", p.object.Name, p.node, used)
	}
	running := c.running(p.job)
	for _, other := range running {
		if c.apart(p, other) {
			c.fault("%s on %s is not in the rack of %s on %s", p.object.Name, p.node, other.object.Name, other.node)
		}
	}
	if len(running) >= p.job.Min {
		delete(c.cleared, p.job)
	}
}

// Evicting checks the eviction of some pods, which are still running, for one job. All are given by name.
func (c *Checker) Evicting(preemptor string, names []string) {
	by := c.pods[preemptor]
	if by == nil {
		return
	}
	c.cleared[by.job] = true
	victims := c.podsWhere(func(p *pod) bool { return slices.Contains(names, p.object.Name) && !p.leaving })
	for _, v := range victims {
		c.Evicted(preemptor, v.object.Name)
		left := slices.DeleteFunc(c.running(v.job), func(p *pod) bool { return slices.Contains(victims, p) })
		switch {
		case !c.whole(v.job):
		case len(left) == 0:
			c.taken[v.object.Name] = true
		case c.taken[v.object.Name]: // the earlier writes may not have landed, and checkGoneWhole sees what comes of them
		case len(left) < v.job.Min:
			c.fault("%s evicts %s, and leaves %d members of a gang that goes whole", preemptor, v.object.Name, len(left))
		}
	}
}

// checkGoneWhole is called a while after a pod that was taken with its gang began to leave. others ran beside it then.
func (c *Checker) checkGoneWhole(job *Job, name string, others []*pod) {
	c.Checked["whole"]++
	for _, other := range others {
		if p := c.pods[other.object.Name]; p != nil && p.runs() && len(others) < job.Min && len(c.running(job)) < job.Min {
			c.fault("%s runs on without %s, though their gang goes whole", p.object.Name, name)
		}
	}
}

// Evicted checks that one pod may evict another. Both are given by name, and may be gone.
func (c *Checker) Evicted(preemptor, victim string) {
	member := func(name string) memberOfJob { return c.members[name[:strings.LastIndex(name, "-")]] }
	by, v := member(preemptor), member(victim)
	c.Checked["eviction"]++
	c.evicted[v.Name]++
	c.hasEvicted[by.job] = true
	_, highest := by.job.priorities()
	what := fmt.Sprintf("%s evicts %s", preemptor, victim)
	switch {
	case v.job == by.job:
		c.fault("%s, of its own gang", what)
	case v.job.Protected:
		c.fault("%s, which is protected", what)
	case by.job.Polite:
		c.fault("%s, though it may not preempt", what)
	case v.Priority > highest || v.Priority == highest && v.job.Team == by.job.Team:
		c.fault("%s, whose priority is no lower", what)
	case c.evicted[v.Name] > maxEvictions:
		c.fault("%s, for the %dth time", what, c.evicted[v.Name])
	}
}
