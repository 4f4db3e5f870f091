package memo

import (
	"strconv"
	"testing"
)

func TestStaysBoundedAndKeepsWhatIsUsed(t *testing.T) {
	cache := New(10_000, func(int) int { return 36 })
	cache.Put([]byte("hot"), 7)
	for i := range 100_000 {
		cache.Put([]byte(strconv.Itoa(i)), i)
		if value, ok := cache.Get([]byte("hot")); !ok || value != 7 {
			t.Fatalf("the entry in use was lost after %d others", i)
		}
	}
	if cache.Len() > 250 {
		t.Errorf("holds %d entries of over 100 bytes under a limit of 10,000", cache.Len())
	}
	if _, ok := cache.Get([]byte("0")); ok {
		t.Error("an unused entry was kept")
	}
	cache.Delete([]byte("hot"))
	if _, ok := cache.Get([]byte("hot")); ok {
		t.Error("a deleted entry was kept")
	}
}

func TestGoingRoundTooManyEntriesStillFindsSome(t *testing.T) {
	const generation, rounds = 1000, 10
	for entries, leastPercent := range map[int]int{1000: 100, 1400: 70, 2500: 15, 5000: 5} {
		cache, hits := New(100*generation, func(int) int { return 100 - entryOverhead - 2 }), 0
		for i := range entries * (1 + rounds) {
			key := []byte{byte(i % entries), byte(i % entries >> 8)}
			if _, ok := cache.Get(key); ok {
				hits++
			} else {
				cache.Put(key, i)
			}
		}
		if percent := 100 * hits / (entries * rounds); percent < leastPercent {
			t.Errorf("of %d entries, %d%% were found, want at least %d%%", entries, percent, leastPercent)
		}
	}
}

func TestFitGrowsTheLimitWithTheCluster(t *testing.T) {
	for nodes, want := range map[int]int{10: 10, 5000: 10, 7500: 15, 20000: 40} {
		c := New(10_000, func(int) int { return 1000 - entryOverhead - 1 })
		c.Fit(nodes)
		for i := 0; len(c.old) == 0; i++ {
			c.Put([]byte{byte(i)}, i)
		}
		if len(c.old) != want {
			t.Errorf("at %d nodes a generation holds %d entries, want %d", nodes, len(c.old), want)
		}
	}
}
