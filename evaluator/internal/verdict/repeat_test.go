package verdict

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLastRunKeepsEachNodesResult(t *testing.T) {
	const nodes, rounds = 200, 2000
	random := rand.New(rand.NewPCG(1, 2))
	refusal := &Note{Reasons: []string{"no"}}
	resultOf := func(slot int32) Result {
		if slot%3 == 0 {
			return Result{Score: float64(slot), Note: refusal}
		}
		return Result{Score: float64(slot)}
	}
	for range rounds {
		var last lastRun
		for slot := range int32(nodes) {
			if random.IntN(4) > 0 {
				last.slots = append(last.slots, slot)
				last.results = append(last.results, resultOf(slot))
				if slot%3 == 0 {
					last.noted++
				}
			}
		}
		before, slots := slices.Clone(last.slots), slices.Clone(last.slots)
		toggled := random.Perm(nodes)[:random.IntN(2*maxRunEdits)]
		for _, slot := range toggled {
			if row, found := slices.BinarySearch(slots, int32(slot)); found {
				slots = slices.Delete(slots, row, row+1)
			} else {
				slots = slices.Insert(slots, row, int32(slot))
			}
		}

		added, fits := last.fitTo(slots, nil)
		if want := len(toggled) <= maxRunEdits; fits != want {
			t.Fatalf("after %d edits, fits is %t", len(toggled), fits)
		}
		if !fits {
			continue
		}
		noted := 0
		for row, slot := range slots {
			isNew := !slices.Contains(before, slot)
			if isNew != slices.Contains(added, int32(row)) || !isNew && last.results[row] != resultOf(slot) {
				t.Fatalf("node %d (new: %t) has %v, and the added rows are %v", slot, isNew, last.results[row], added)
			}
			if last.results[row].Note != nil {
				noted++
			}
		}
		if !slices.Equal(last.slots, slots) || last.noted != noted {
			t.Fatalf("got %v with %d notes, want %v with %d", last.slots, last.noted, slots, noted)
		}
	}
}

func TestLastRunRefusesNodesOutOfOrder(t *testing.T) {
	last := lastRun{slots: []int32{1, 2, 3}, results: make([]Result, 3)}
	if _, fits := last.fitTo([]int32{1, 3, 2}, nil); fits {
		t.Errorf("the run took the nodes %v", last.slots)
	}
}
