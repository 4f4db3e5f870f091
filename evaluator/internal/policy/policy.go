// Package policy is what the two languages have in common: a compiled policy,
// its settings, and the verdicts that its rules give.
package policy

import (
	"context"
	"sync"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// File is a source file as UTF-8 text with LF line ends. Name is what errors call it.
type File struct {
	Name string
	Text []byte
}

// Policy is one compiled policy. It is read-only and safe for concurrent use.
type Policy struct {
	Name        string
	Description string
	Language    string // rego or cel
	Pos         Pos
	Settings    Settings     // as the policy itself declares them
	Rules       [Kinds]*Rule // nil where the policy has no such rule
	// CountNames lists the questions that the counts rule can ask. It is nil if
	// there is no such rule, or if the names are computed.
	CountNames []string
	// Libraries holds the files of the other packages that the rules use, by package, such as lib.tolerations.
	Libraries map[string][]File
	// Allowed lists the values that params may have.
	Allowed Allowed
	// Warnings are probable slips. Faults make a rule fail whenever it reaches them.
	Warnings, Faults []*Error
	// Orderings lists where the rules use <, <=, > or >= on values whose types may differ.
	Orderings []Ordering
}

// Ordering is one such comparison.
type Ordering struct {
	Pos         Pos
	Left, Right Operand
}

// Operand is what is known of one side of an Ordering before the rule runs.
type Operand struct {
	// Kind is String, Float for any number, or Any for a place in params or data.
	Kind facts.Kind
	Data bool       // the path starts at data, not at the input
	Path facts.Path // nil for a literal or a computed value
}

// Rule is one compiled rule.
type Rule struct {
	Program Program
	Pos     Pos
	// Identity is a digest of all code that the rule can reach, and of the
	// positions that its errors may name. Rules of equal identity share a cache.
	Identity string
	// Reads covers everything of the input and of data on which a result, or an
	// error, can depend. Too much is slow; too little is wrong.
	Reads []Read
	// Entries says how the keys at the second step of its reads of data are chosen.
	Entries EntryReads
}

// InputReads merges the rule's reads of the input.
func (r *Rule) InputReads() *facts.Reads {
	input := &facts.Reads{}
	for _, read := range r.Reads {
		if !read.Data {
			input.Add(read.Path, read.Whole)
		}
	}
	return input
}

// Read is one place where a rule reads the input or data.
type Read struct {
	Data  bool // the path starts at data, not at the input
	Path  facts.Path
	Whole bool // everything below the path matters, not just its presence
	// Lenient marks a path that stands for one of several values an expression
	// can have, so it is no mistake if the schema lacks it.
	Lenient bool
	Pos     Pos
}

// Program runs a rule. It is safe for concurrent use, and turns a panic into an error.
type Program interface {
	// Eval returns nil if the rule is undefined or null. Other results are bool,
	// int64, float64, string, []any (also for sets), []string and map[string]any.
	// It stops soon after ctx ends. An error names file, line and column if it can.
	Eval(ctx context.Context, call *Call) (any, error)
}

// Call is one evaluation.
type Call struct {
	// Input is certain to be filled only in the top-level fields that the rule reads.
	Input *facts.Input
	Data  *Data
	// Plain asks for the stock interpreter on the unchanged rule and the whole
	// input, trusting neither the read set nor any other short cut.
	Plain bool
	// Print, if set, receives each line that the rule prints.
	Print func(line string)
	// Keys collects the keys that the program used at the Computed steps of its
	// reads of the input. Further keys and repeats do no harm but cost time.
	Keys []string
	// Timeless is set by a program that is sure that it did not read the time.
	Timeless bool
}

// Data is one version of the merged data files, and perhaps of the feeds.
type Data struct {
	Root  map[string]any  // see facts.Free
	Feeds map[string]*Fed // by key, those that have been read

	files *Data // see Files
	memo  sync.Map
}

// Memo lets a language keep its own form of the data for as long as this version lives.
func (d *Data) Memo(key any, build func() any) any { return memoize(&d.memo, key, build) }

func memoize(memo *sync.Map, key any, build func() any) any {
	if value, ok := memo.Load(key); ok {
		return value
	}
	value, _ := memo.LoadOrStore(key, build())
	return value
}
