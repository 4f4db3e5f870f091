package link

import (
	"crypto/sha256"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/feed"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Rule is a compiled rule with its params and data, and its reads sorted by what they depend on.
type Rule struct {
	Kind    policy.Kind
	Program policy.Program
	Pos     policy.Pos
	// ID is equal for rules that give equal results on equal values of their reads.
	ID [16]byte
	// LinkedID is ID but for the values of feeds.
	LinkedID [16]byte
	// Values is the data that Program must be called with.
	Values *policy.Data

	// Feeds lists the feeds that it reads. If there are any, only a result of WithFeeds may run.
	Feeds       []FeedRead
	FeedVersion uint64 // as given to WithFeeds
	// ByNode has the keys of the feeds of which it reads only the entry under the node's name.
	// ID does not cover their values: whoever caches a verdict must treat the entry as a fact of the node.
	ByNode []string

	// Each of these starts at the root of the input. None is nil.
	Pod    *facts.Reads // pod-scope fields, but for params
	Node   *facts.Reads // node-scope fields
	Counts *facts.Reads // the counts field
	Pair   *facts.Reads // the other pair-scope fields, and those of the extra scope
	Data   *facts.Reads // starts at the root of data

	// OnColumns is Program, if that can run on many nodes at once.
	OnColumns policy.ColumnProgram
	// ReadsAmounts tells that it reads amounts that change with a node's pods.
	ReadsAmounts bool

	Wants      cluster.Wants
	CountsPods bool // it reads answers that depend on other pods
	Evictable  bool // taking pods off a node can change its result there

	params map[string]any
	files  *policy.Data // the data files that it was linked with
}

func newRule(kind policy.Kind, compiled *policy.Rule, params map[string]any, data *dataDigests) *Rule {
	r := &Rule{
		Kind: kind, Program: compiled.Program, Pos: compiled.Pos, params: params, Feeds: feedReadsOf(compiled, data.feeds),
		Pod: &facts.Reads{}, Node: &facts.Reads{}, Counts: &facts.Reads{}, Pair: &facts.Reads{}, Data: &facts.Reads{},
		files: data.linked,
	}
	for _, read := range r.Feeds {
		if (kind == policy.Deny || kind == policy.Score) && compiled.Entries.OnlyOwnNode(read.Feed.Key) {
			r.ByNode = append(r.ByNode, read.Feed.Key)
		}
	}
	var paramReads facts.Reads
	for _, read := range compiled.Reads {
		if read.Data {
			r.Data.Add(read.Path.StaticPrefix(), len(read.Path) > 0 || read.Whole)
			continue
		}
		for _, field := range rootsOf(read) {
			path, whole := facts.Path{{Name: field.Name}}, true
			if len(read.Path) > 0 && read.Path[0].Kind == facts.Member {
				path, whole = withKnownKeys(read.Path), read.Whole
			}
			switch field.Name {
			case "params":
				paramReads.Add(path[1:].StaticPrefix(), true)
			case "counts":
				r.Counts.Add(path, whole)
			default:
				r.readsOf(field.Scope).Add(path, whole)
			}
		}
	}
	r.Wants = cluster.WantsOf(r.Node, r.Pair)
	r.CountsPods = cluster.CountsPods(r.Counts)
	r.Evictable = cluster.Evictable(r.Pod, r.Node, r.Counts, r.Pair)
	r.ReadsAmounts = slices.ContainsFunc(r.Node.Members, func(b facts.Branch) bool {
		return cluster.IsAmounts(b.Name) && !cluster.OnlyObject(&facts.Reads{Members: []facts.Branch{b}})
	})
	if len(r.Feeds) == 0 {
		r.bind(data.linked)
	} else if binder, ok := r.Program.(policy.Binder); ok {
		binder.Bind(params, data.linked) // compiles it and converts the data files, which WithFeeds then need not do
	}

	id := facts.AppendText([]byte{byte(kind)}, compiled.Identity)
	id = appendFree(id, &paramReads, facts.Free(params), nil)
	id = appendFree(id, r.Data, facts.Free(data.root), data)
	sum := sha256.Sum256(appendFeeds(id, r.Feeds))
	r.ID = [16]byte(sum[:16])
	r.LinkedID = r.ID
	return r
}

func (r *Rule) readsOf(scope facts.Scope) *facts.Reads {
	switch scope {
	case facts.PodScope:
		return r.Pod
	case facts.NodeScope:
		return r.Node
	}
	return r.Pair
}

// bind has the program convert the params and data that it reads now, and not within its time limit.
func (r *Rule) bind(data *policy.Data) {
	r.Values = data
	if binder, ok := r.Program.(policy.Binder); ok {
		r.Program = binder.Bind(r.params, data)
	}
	r.OnColumns, _ = r.Program.(policy.ColumnProgram)
}

// withKnownKeys keeps a Computed step only where the schema says that keys are strings.
func withKnownKeys(path facts.Path) facts.Path {
	path = slices.Clone(path)
	t := facts.Schema
	for i, step := range path {
		if step.Kind == facts.Computed && (t == nil || t.Kind != facts.Map && t.Kind != facts.Object) {
			path[i].Kind = facts.Each
		}
		switch {
		case t == nil:
		case step.Kind == facts.Member && t.Field(step.Name) != nil:
			t = t.Field(step.Name).Type
		default:
			t = t.Elem
		}
	}
	return path
}

// dataDigests saves hashing one part of the data for each rule that reads it.
type dataDigests struct {
	linked *policy.Data // holds root
	root   map[string]any
	feeds  map[string]feed.Feed
	byPath map[string][]byte
}

func newDataDigests() dataDigests {
	root := map[string]any{}
	return dataDigests{linked: &policy.Data{Root: root}, root: root, feeds: map[string]feed.Feed{}, byPath: map[string][]byte{}}
}

// appendFree appends the values that reads names in params or data. A path
// that ends early, at a list or a scalar, stands for the value where it ends.
func appendFree(id []byte, reads *facts.Reads, root facts.Value, cache *dataDigests) []byte {
	reads.Walk(func(path facts.Path, _ bool) {
		name := path.String()
		if cache != nil && cache.byPath[name] != nil {
			id = append(id, cache.byPath[name]...)
			return
		}
		value, present, depth := root, true, 0
		for ; depth < len(path) && present && value.Kind() == facts.Map; depth++ {
			value, present = value.Get(path[depth].Name)
		}
		key := facts.AppendBool(facts.AppendText(nil, path[:depth].String()), present)
		key = facts.Shorten(facts.AppendWhole(key, value), len(key))
		if id = append(id, key...); cache != nil {
			cache.byPath[name] = key
		}
	})
	return id
}

// TellsNodesApart reports whether the rule reads a node's pods or their amounts, in which nearly all nodes differ.
func (r *Rule) TellsNodesApart() bool { return r.ReadsAmounts || r.Wants.Has("neighbors") }
