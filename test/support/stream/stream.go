// Package stream makes seeded streams of batch jobs, and checks what a scheduler does with them.
// The checker shares no code with the scheduler. It sees only the objects, as any client of the API server would.
package stream

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// What every node offers.
const (
	nodeCPUs    = 8
	nodeGPUs    = 4 // from a device plugin
	nodeDevices = 2 // through claims
)

// poolLinks is how many devices there are that every node reaches.
const poolLinks = 4

const (
	gpu          = "example.com/gpu"
	links        = "links" // the name of their class, slice and pool
	linkDriver   = "links.example.com"
	jobLabel     = "job"
	rackLabel    = "rack"
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	// Each team's quota is one of these.
	cpuQuota = 12
	gpuQuota = 6
)

// Policies names the folders of the catalogue that a stream is played under.
var Policies = []string{"team_quota", "least_served", "least_work_lost", "min_run_time"}

// Site has the files that go with them, by name, for a later source.
var Site = map[string]string{
	"quotas.yaml":   fmt.Sprintf("quotas: {red: %[1]d000, blue: %[1]d000, green: %[1]d000}", cpuQuota),
	"settings.yaml": "settings: {min_run_time: {params: {minutes: 0}}}",
}

// GPUSite is Site for a stream whose quotas are in GPUs.
var GPUSite = map[string]string{
	"quotas.yaml":   fmt.Sprintf("quotas: {red: %[1]d, blue: %[1]d, green: %[1]d}", gpuQuota),
	"settings.yaml": "settings: {min_run_time: {params: {minutes: 0}}, team_quota: {params: {resource: " + gpu + "}}}",
}

// Stream is a cluster, and the jobs that come to it.
type Stream struct {
	Racks [][]string // the nodes' names
	Jobs  []*Job
	// AnyGangHolds tells the checker that a policy may have a gang hold room which did not ask to.
	AnyGangHolds bool
	// QuotaInGPUs tells it that the stream is played under GPUSite.
	QuotaInGPUs bool
}

// Job is one pod, or a gang. It makes progress only while all the members that it needs are running.
type Job struct {
	Name, Team string
	Arrives    time.Duration // after the start
	Work       time.Duration
	Members    []Member
	Min        int

	Holds, OneRack, Protected, Polite, Budget, StatesRunTime bool
}

// Member is one pod of a job.
type Member struct {
	Name     string
	Priority int32
	Size     Size
	Grace    int64  // seconds
	Part     string // the name of its part, which keeps to one rack and needs all its members
	Whole    bool   // it asks for its gang to be evicted whole
}

// Size is an amount of each of the three things that a node offers, and of the links that all nodes share.
type Size struct{ CPUs, GPUs, Devices, Links int64 }

func (s Size) plus(o Size) Size {
	return Size{s.CPUs + o.CPUs, s.GPUs + o.GPUs, s.Devices + o.Devices, s.Links + o.Links}
}

// charge returns how much of a size counts against a team's quota, and that quota.
func (s *Stream) charge(size Size) (amount, quota int64) {
	if s.QuotaInGPUs {
		return size.GPUs, gpuQuota
	}
	return size.CPUs, cpuQuota
}

func (s Size) fitsNode() bool {
	return s.CPUs <= nodeCPUs && s.GPUs <= nodeGPUs && s.Devices <= nodeDevices
}

// New returns a stream of so many jobs, which want about twice what the cluster has. unit is a typical job's work.
func New(seed uint64, jobs int, unit time.Duration) *Stream {
	r := rand.New(rand.NewPCG(seed, 1))
	chance := func(percent int) bool { return r.IntN(100) < percent }
	holding := []int{0, 15, 60}[seed%3] // some checks can say little while a gang holds room
	s := &Stream{Racks: [][]string{{"a1", "a2", "a3"}, {"b1", "b2", "b3"}}}
	for i := range jobs {
		job := &Job{
			Name: fmt.Sprint("j", i), Team: []string{"red", "red", "blue", "green"}[r.IntN(4)], Min: 1,
			Arrives:   time.Duration(r.Float64() * float64(jobs) * float64(unit) / 12),
			Work:      time.Duration((0.3 + 1.4*r.Float64()) * float64(unit)),
			Protected: chance(8), Polite: chance(15), Budget: chance(20), StatesRunTime: chance(60),
		}
		worker := Member{
			Priority: []int32{0, 0, 0, 10, 10, 100}[r.IntN(6)], Grace: r.Int64N(1 + int64(unit.Seconds())/4),
			Size: Size{CPUs: []int64{1, 2, 4, 8}[r.IntN(4)]},
		}
		switch r.IntN(4) {
		case 0:
			worker.Size.GPUs = 1 << r.IntN(3)
		case 1:
			worker.Size.Devices = 1 + r.Int64N(2)
		}
		job.Members = []Member{worker}
		if chance(55) {
			job.Holds, worker.Whole, job.OneRack = chance(holding), chance(30), chance(25)
			if !job.OneRack && chance(15) {
				worker.Part = "workers"
			}
			job.Members = slices.Repeat([]Member{worker}, 2+r.IntN(2))
			if worker.Part != "" || chance(30) {
				job.Members[0] = Member{Priority: worker.Priority + 5*r.Int32N(2), Size: Size{CPUs: 1}, Whole: worker.Whole}
			}
			if job.Min = len(job.Members); worker.Part == "" && job.Members[0] == worker && chance(20) {
				job.Members = append(job.Members, worker) // one that it can do without
			}
		}
		for m := range job.Members {
			job.Members[m].Name = fmt.Sprint(job.Name, "-", m)
		}
		s.Jobs = append(s.Jobs, job)
	}
	return s
}

func (j *Job) isGang() bool { return len(j.Members) > 1 }

// priorities returns the lowest and the highest of the members'.
func (j *Job) priorities() (lowest, highest int32) {
	byPriority := func(a, b Member) int { return cmp.Compare(a.Priority, b.Priority) }
	return slices.MinFunc(j.Members, byPriority).Priority, slices.MaxFunc(j.Members, byPriority).Priority
}
