package verdict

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

func (s *Session) partition(reads nodeReads) *partition {
	p, known := s.partitions.Get(reads.digest[:])
	if !known {
		p = &partition{reads: reads.Reads, wants: cluster.WantsOf(reads.Reads), onlyObject: cluster.OnlyObject(reads.Reads)}
		s.partitions.Put(reads.digest[:], p)
	}
	if p.synced == s.State.Stamp() {
		return p
	}
	before := p.bytes()
	buf := &s.scratch
	if p.onlyObject {
		buf.changed = s.State.ChangedObjects(buf.changed[:0], p.synced)
	} else {
		buf.changed = s.State.ChangedNodes(buf.changed[:0], p.synced)
	}
	buf.changed = s.AppendFedChanges(buf.changed, reads.feeds, p.synced)
	p.Grow(s.State.Slots())
	for _, slot := range buf.changed {
		if !s.State.Exists(slot) {
			p.Clear(slot)
			continue
		}
		s.fillNode(&buf.input, slot, p.wants)
		buf.subKey = p.reads.AppendKey(buf.subKey[:0], buf.input.Value())
		buf.subKey = facts.Shorten(s.appendFedEntries(buf.subKey, reads.feeds, s.State.Name(slot)), 0)
		if class, fresh := p.Set(slot, buf.subKey); fresh {
			p.stamps = append(p.stamps, make([]uint64, p.Classes()-len(p.stamps))...)
			s.stamps++
			p.stamps[class] = s.stamps
		}
	}
	p.synced = s.State.Stamp()
	s.partitions.Charge(p.bytes() - before)
	return p
}
