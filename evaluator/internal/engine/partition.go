package engine

import (
	"crypto/sha256"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/intern"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// nodeReads is a part of what a rule reads, with the computed keys spelled out.
type nodeReads struct {
	*facts.Reads
	feeds  []string // the keys of those in which the node's own entry is read too
	digest [16]byte // equal for equal reads
}

func nodeReadsOf(reads *facts.Reads) nodeReads {
	sum := sha256.Sum256([]byte(reads.String()))
	return nodeReads{Reads: reads, digest: [16]byte(sum[:])}
}

// resolve replaces each Computed step by the keys that have been seen.
func resolve(reads *facts.Reads, keys keySet) nodeReads {
	if len(keys) > policy.MaxKeys {
		return nodeReadsOf(reads)
	}
	resolved := &facts.Reads{}
	var add func(path facts.Path, whole bool)
	add = func(path facts.Path, whole bool) {
		at := slices.IndexFunc(path, isComputed)
		if at < 0 {
			resolved.Add(path, whole)
			return
		}
		resolved.Add(path[:at], false)
		for _, key := range keys {
			add(slices.Concat(path[:at], facts.Path{{Name: key}}, path[at+1:]), whole)
		}
	}
	reads.Walk(add)
	return nodeReadsOf(resolved)
}

func isComputed(step facts.Step) bool { return step.Kind == facts.Computed }

// partition sorts the nodes into classes that look alike through some reads.
// All rules with those reads share it, and it catches up with changed nodes when next used.
type partition struct {
	intern.Column
	// stamps names each class's present meaning. Class numbers are reused; stamps never are.
	stamps     []uint64
	reads      *facts.Reads
	wants      cluster.Wants
	onlyObject bool
	synced     cluster.Stamp
}

func (p *partition) bytes() int { return p.Bytes() + 8*len(p.stamps) + 512 }

func (a *attempt) partition(reads nodeReads) *partition {
	p, known := a.partitions.Get(reads.digest[:])
	if !known {
		p = &partition{reads: reads.Reads, wants: cluster.WantsOf(reads.Reads), onlyObject: cluster.OnlyObject(reads.Reads)}
		a.partitions.Put(reads.digest[:], p)
	}
	if p.synced == a.state.Stamp() {
		return p
	}
	before := p.bytes()
	s := &a.scratch
	if p.onlyObject {
		s.changed = a.state.ChangedObjects(s.changed[:0], p.synced)
	} else {
		s.changed = a.state.ChangedNodes(s.changed[:0], p.synced)
	}
	s.changed = a.appendFedChanges(s.changed, reads.feeds, p.synced)
	p.Grow(a.state.Slots())
	for _, slot := range s.changed {
		if !a.state.Exists(slot) {
			p.Clear(slot)
			continue
		}
		a.state.FillNode(&s.input, slot, p.wants)
		s.subKey = p.reads.AppendKey(s.subKey[:0], s.input.Value())
		s.subKey = facts.Shorten(a.appendFedEntries(s.subKey, reads.feeds, a.state.Name(slot)), 0)
		if class, fresh := p.Set(slot, s.subKey); fresh {
			p.stamps = append(p.stamps, make([]uint64, p.Classes()-len(p.stamps))...)
			a.stamps++
			p.stamps[class] = a.stamps
		}
	}
	p.synced = a.state.Stamp()
	a.partitions.Charge(p.bytes() - before)
	return p
}
