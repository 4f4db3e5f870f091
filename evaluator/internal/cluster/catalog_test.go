package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

func TestCatalogMustMatchTheInput(t *testing.T) {
	others := slices.DeleteFunc(declareFacts(), func(f fact) bool { return f.name == "now" })
	now := podFact("now", nil, sameForAllPods)
	for want, entries := range map[string][]fact{
		"field now has no entry":     nil,
		"fact now is declared twice": {now, now},
		"fact then is no field":      {now, podFact("then", nil, sameForAllPods)},
		"now is declared with scope": {nodeFact("now", nil, nodeObject)},
		"fact now has a nil version": {podFact("now", nil, nil)},
	} {
		_, err := indexFacts(slices.Concat(others, entries), facts.Schema)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEvictableFollowsTheVersions(t *testing.T) {
	for path, want := range map[string]bool{
		"node.metadata": false, "allocatable.cpu": false, "requested.cpu": true, "neighbors": true,
		"pod": false, "claims": true, "claims.*.users": true, "claims.*.name": false,
		"counts": true, "counts.q": true, "counts.q.here": true, "counts.q.domains": false,
		"selected_by": true, "attachments": true, "claim_fits": false,
	} {
		var steps facts.Path
		for name := range strings.SplitSeq(path, ".") {
			if name == "*" {
				steps = append(steps, facts.Step{Kind: facts.Each})
			} else {
				steps = append(steps, facts.Step{Name: name})
			}
		}
		var reads facts.Reads
		reads.Add(steps, true)
		if got := Evictable(&reads); got != want {
			t.Errorf("%s: evictable is %t, want %t", path, got, want)
		}
	}
}
