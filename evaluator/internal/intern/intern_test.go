package intern

import (
	"math/rand/v2"
	"testing"
)

func TestClassesAreEqualExactlyWhereKeysAre(t *testing.T) {
	const slots = 12
	r := rand.New(rand.NewPCG(1, 2))
	var column Column
	column.Grow(slots)
	keys := make([]string, slots)
	for range 5000 {
		slot := r.Int32N(slots)
		if keys[slot] = string(rune('a' + r.IntN(20))); r.IntN(5) == 0 {
			keys[slot] = ""
			column.Clear(slot)
		} else {
			column.Set(slot, []byte(keys[slot]))
		}
		for other := range keys {
			if same := column.Class[slot] == column.Class[other]; same != (keys[slot] == keys[other]) {
				t.Fatalf("keys %q have classes %v", keys, column.Class)
			}
		}
	}
	if column.Classes() > slots {
		t.Errorf("%d class numbers for %d slots", column.Classes(), slots)
	}
}
