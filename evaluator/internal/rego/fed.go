package rego

import (
	"crypto/sha256"
	"sync"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	regovalue "github.com/policyscheduler/policy-scheduler/evaluator/internal/rego/value"
)

// Keys of policy.Fed.Memo.
type (
	fedValueKey struct{}
	fedTermKey  struct{}
)

// convertedEntry is a feed's entry as Rego reads it. It serves every version of the feed that has the entry.
type convertedEntry struct {
	value regovalue.Value

	once sync.Once
	term *ast.Term // made only if OPA's interpreter needs it
}

// NewFedEntry converts a value, which it keeps, for use in a feed.
func NewFedEntry(free any) *policy.FedEntry {
	sum := sha256.Sum256(facts.AppendWhole(nil, facts.Free(free)))
	value := regovalue.OfFree(free)
	return &policy.FedEntry{
		Value: free, Digest: [16]byte(sum[:16]), Rego: &convertedEntry{value: value}, Size: value.Size(),
	}
}

// fedValue returns a feed as compiled code sees it.
func fedValue(fed *policy.Fed) regovalue.Value {
	return fed.Memo(fedValueKey{}, func() any {
		size := fed.Size + len(fed.Entries)*regovalue.ElementBytes
		return regovalue.NewLazyObject(size, fed.Names, func(name string) regovalue.Value {
			if entry := fed.Entries[name]; entry != nil {
				return entry.Rego.(*convertedEntry).value
			}
			return regovalue.Value{}
		})
	}).(regovalue.Value)
}

// fedTerm returns a feed as OPA's interpreter sees it.
func fedTerm(fed *policy.Fed) *ast.Term {
	return fed.Memo(fedTermKey{}, func() any {
		pairs := make([][2]*ast.Term, 0, len(fed.Entries))
		for _, name := range fed.Names() {
			entry := fed.Entries[name]
			if entry == nil { // a later version has deleted it
				continue
			}
			converted := entry.Rego.(*convertedEntry)
			converted.once.Do(func() { converted.term = toTerm(facts.Free(entry.Value)) })
			pairs = append(pairs, ast.Item(ast.StringTerm(name), converted.term))
		}
		return ast.ObjectTerm(pairs...)
	}).(*ast.Term)
}
