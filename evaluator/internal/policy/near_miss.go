package policy

import (
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// otherNames maps what other policy tools, and guesses, call a rule to what it is called here.
var otherNames = map[string]Kind{
	"allow": Deny, "allowed": Deny, "violation": Deny, "violations": Deny,
	"warn": Deny, "reject": Deny, "refuse": Deny, "filter": Deny, "denial": Deny, "denials": Deny,
	"applicable": Applies, "match": Applies, "matches": Applies, "when": Applies,
	"prefer": Score, "rank": QueueRank, "priority": QueueRank, "nodes": NodeNames,
}

// NearMiss returns the kind of rule that a name was probably meant to be. The name is a kind's with a slip of the
// finger, with its words in another form or order (denies, evict_deny), or with more words after them (deny_spot).
func NearMiss(name string) (Kind, bool) {
	if kind, known := otherNames[strings.ToLower(name)]; known {
		return kind, true
	}
	words := stems(name)
	closest := textfile.Closest(name, RuleNames())
	best, bestLength := Kinds, 0
	for kind := range Kinds {
		own := stems(kind.String())
		if len(words) < len(own) || len(own) <= bestLength {
			continue
		}
		if slices.Equal(slices.Sorted(slices.Values(words[:len(own)])), slices.Sorted(slices.Values(own))) {
			best, bestLength = kind, len(own)
		}
	}
	if closest != "" && bestLength < len(words) {
		best = Kind(slices.Index(RuleNames(), closest))
	}
	return best, best != Kinds
}

// stems splits a name into its words, and takes their endings off.
func stems(name string) []string {
	words := strings.Split(strings.ToLower(name), "_")
	for i, word := range words {
		for _, ending := range []string{"ies", "ied", "ing", "ion", "es", "ed", "s", "e", "y"} {
			if stem, found := strings.CutSuffix(word, ending); found && len(stem) > 2 {
				words[i] = stem
				break
			}
		}
	}
	return words
}
