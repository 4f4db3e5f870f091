package policy

import (
	"strings"
	"testing"
)

func TestEveryKindHasItsNearMisses(t *testing.T) {
	for kind := range Kinds {
		name := kind.String()
		for _, slip := range []string{strings.ToUpper(name), name + "s", name + "_of_mine", name[:2] + name[3:]} {
			if got, ok := NearMiss(slip); !ok || got != kind {
				t.Errorf("%s is not taken for %s", slip, kind)
			}
		}
	}
}

func TestNearMiss(t *testing.T) {
	for name, want := range map[string]string{
		"denies": "deny", "denied": "deny", "violation": "deny", "deny_spot": "deny", "scoring": "score",
		"apply": "applies", "applies_to": "applies", "queueRank": "queue_rank", "evict_deny": "deny_eviction",
		"deny_evict": "deny_eviction", "deny_eviction_of_databases": "deny_eviction",
		"leftover": "", "node_pool": "", "is_spot": "",
	} {
		got := ""
		if kind, ok := NearMiss(name); ok {
			got = kind.String()
		}
		if got != want {
			t.Errorf("%s is taken for %q, want %q", name, got, want)
		}
	}
}
