package stream

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// Vary makes a stream's gangs less regular, and has some jobs use the links that all nodes share.
func (s *Stream) Vary(seed uint64) {
	r := rand.New(rand.NewPCG(seed, 3))
	for _, job := range s.Jobs {
		if job.isGang() {
			job.vary(r)
		}
		if r.IntN(3) == 0 {
			job.link(r)
		}
	}
}

func (j *Job) vary(r *rand.Rand) {
	worker := j.Members[len(j.Members)-1]
	worker.Part = ""
	switch r.IntN(10) {
	case 0: // three or four parts, which take the longest to search
		j.Members, j.OneRack = nil, false
		for part := range 3 + r.IntN(4)/3 {
			worker.Part, worker.Size = fmt.Sprint("p", part), Size{CPUs: 1 << r.IntN(3), GPUs: r.Int64N(3)}
			for range 1 + r.IntN(2-part/2) {
				j.Members = append(j.Members, worker)
			}
		}
		j.Min = len(j.Members)
	case 1, 2: // sizes that only some packings fit
		j.Members = nil
		var cpus []int64
		for range 3 + r.IntN(2) {
			worker.Size = Size{CPUs: 2 + r.Int64N(4)}
			j.Members, cpus = append(j.Members, worker), append(cpus, worker.Size.CPUs)
		}
		j.Min = len(j.Members) - r.IntN(2)
		if slices.Sort(cpus); j.Min == 4 && cpus[0]+cpus[1] > nodeCPUs { // a rack's three nodes could never take it
			j.OneRack = false
		}
	case 3, 4: // a leader without GPUs
		worker.Size = Size{CPUs: 1 << r.IntN(3), GPUs: 1 + r.Int64N(3)}
		j.Members, j.Min = []Member{worker, worker, worker}, 3
		j.Members[0].Size = Size{CPUs: 1 << r.IntN(3)}
	}
	mixed, partlyWhole := r.IntN(4) == 0, r.IntN(4) == 0
	for i := range j.Members {
		m := &j.Members[i]
		m.Name = fmt.Sprint(j.Name, "-", i)
		if mixed {
			m.Priority = []int32{0, 10, 100}[r.IntN(3)]
		}
		if partlyWhole {
			m.Whole = i == 0
		}
	}
}

// link gives links to members that have no other claim, as far as the pool would go.
func (j *Job) link(r *rand.Rand) {
	left, each := int64(poolLinks), 1+r.Int64N(2)
	for i := range j.Members {
		if size := &j.Members[i].Size; size.Devices == 0 && left >= each {
			size.Links, left = each, left-each
		}
	}
}
