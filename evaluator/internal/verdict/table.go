package verdict

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// keySet is sorted. It stops growing just past policy.MaxKeys.
type keySet []string

func (s *keySet) add(keys []string) {
	for _, key := range keys {
		if i, found := slices.BinarySearch(*s, key); !found && len(*s) <= policy.MaxKeys {
			*s = slices.Insert(*s, i, key)
		}
	}
}

// keyedReads is what a rule reads, with its computed keys spelled out. It is shared and read-only.
type keyedReads struct {
	keys   keySet
	node   nodeReads
	counts nodeReads
}

func (s *keyedReads) bytes() int { return 2048 + 256*len(s.keys) }

func (s *Session) keyedReads(rule *link.Rule, keys keySet) *keyedReads {
	name := slices.Clone(rule.ID[:])
	for _, key := range keys {
		name = facts.AppendText(name, key)
	}
	reads, known := s.keyed.Get(name)
	if !known {
		reads = &keyedReads{keys: keys, node: resolve(rule.Node, keys).withFedEntries(rule), counts: resolve(rule.Counts, keys)}
		s.keyed.Put(name, reads)
	}
	return reads
}

// table is what is known of one rule for all pods that look alike to it.
type table struct {
	// keyedReads has the computed keys seen so far. Every cached result used only these,
	// so it holds for any node that agrees on them.
	*keyedReads
	cells   []cell   // by class; see dense
	last    *lastRun // may be nil
	lastUse uint64   // the number of the attempt
}

// cell holds for as long as its class keeps the stamp.
type cell struct {
	stamp uint64
	Result
}

const cellBytes = 24

func (t *table) bytes() int {
	size, notes := 64+cellBytes*len(t.cells), noteScale{}
	if t.last != nil {
		size += lastRunBytesPerNode * len(t.last.slots)
	}
	for i := range t.cells {
		if n := t.cells[i].Note; n != nil {
			size += notes.bytes(n)
		}
	}
	return size
}

// noteScale weighs notes, and counts once the few that many cells share.
type noteScale struct {
	recent [8]*Note
	next   int
}

func (s *noteScale) bytes(n *Note) int {
	if slices.Contains(s.recent[:], n) {
		return 0
	}
	s.recent[s.next], s.next = n, (s.next+1)%len(s.recent)
	return n.bytes()
}

func (s *Session) table(rule *link.Rule, key []byte) *table {
	t, known := s.tables.Get(key)
	if !known {
		t = &table{keyedReads: s.keyedReads(rule, nil)}
		s.tables.Put(key, t)
	}
	return t
}

// learn adds to the keys that t tells apart.
func (s *Session) learn(t *table, rule *link.Rule, keys []string) {
	all := slices.Clone(t.keys)
	if all.add(keys); len(all) > len(t.keys) {
		t.keyedReads = s.keyedReads(rule, all)
	}
}
