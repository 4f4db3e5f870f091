package cel

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Past these sizes the analysis takes values whole, so that it stays quick.
const (
	maxOrigins = 16
	maxPath    = 24
)

// origin is a place in the input or data that a value may come from.
type origin struct {
	policy.Read
	t     *facts.Type // nil where the schema does not tell
	byKey bool        // see facts.Field.ByKey
	// ownNode tells that, in data, the second step is by the node's name.
	ownNode bool
}

// shape says which parts of the input or data a value may still expose. All
// else about the value follows from reads already noted. An optional has the
// shape of its content.
type shape struct {
	origins []origin
	inner   *shape // of the elements or values of a list or map that an expression built
}

// isNodeName reports whether a value is certain to be the name of the node that is judged.
func (s shape) isNodeName() bool {
	if len(s.origins) != 1 || s.inner != nil {
		return false
	}
	o := s.origins[0]
	return !o.Data && !o.Lenient && slices.Equal(o.Path, policy.NodeName)
}

// holding returns the shape of a new list or map.
func holding(s shape) shape {
	if len(s.origins) == 0 && s.inner == nil {
		return shape{}
	}
	return shape{inner: &s}
}

func memberType(t *facts.Type, name string) *facts.Type {
	switch {
	case t == nil:
	case t.Kind == facts.Map:
		return t.Elem
	case t.Field(name) != nil:
		return t.Field(name).Type
	}
	return nil
}

func (o origin) is(kind facts.Kind) bool { return o.t != nil && o.t.Kind == kind }

// readSet collects reads in the order met.
type readSet struct {
	reads   []policy.Read
	entries policy.EntryReads
	index   map[readKey]int
}

type readKey struct {
	data bool
	path string
}

func (s *readSet) add(read policy.Read) {
	key := readKey{read.Data, read.Path.String()}
	i, seen := s.index[key]
	if !seen {
		if s.index == nil {
			s.index = map[readKey]int{}
		}
		s.index[key], s.reads = len(s.reads), append(s.reads, read)
		return
	}
	s.reads[i].Whole = s.reads[i].Whole || read.Whole
	s.reads[i].Lenient = s.reads[i].Lenient && read.Lenient
}

// leaves returns the reads without those that only lead to others.
func (s *readSet) leaves() []policy.Read {
	implied := map[int]bool{}
	for _, read := range s.reads {
		if len(read.Path) == 0 {
			continue
		}
		i, ok := s.index[readKey{read.Data, read.Path[:len(read.Path)-1].String()}]
		if ok && !s.reads[i].Whole && (s.reads[i].Lenient || !read.Lenient) {
			implied[i] = true
		}
	}
	var leaves []policy.Read
	for i, read := range s.reads {
		if !implied[i] {
			leaves = append(leaves, read)
		}
	}
	return leaves
}

// consume notes that everything s exposes is read.
func (s *readSet) consume(value shape) {
	for level := &value; level != nil; level = level.inner {
		for _, o := range level.origins {
			s.whole(o)
		}
	}
}

func (s *readSet) whole(o origin) {
	if o.Data && len(o.Path) < 2 {
		s.entries.AddAny(o.Path)
	}
	o.Whole = true
	s.add(o.Read)
}

// either returns the shape of a value that is a or b.
func (s *readSet) either(a, b shape) shape {
	var merged shape
	for _, o := range slices.Concat(a.origins, b.origins) {
		o.Lenient = true
		switch {
		case slices.ContainsFunc(merged.origins, func(p origin) bool { return p.Data == o.Data && slices.Equal(p.Path, o.Path) }):
		case len(merged.origins) < maxOrigins:
			merged.origins = append(merged.origins, o)
		default:
			s.whole(o)
		}
	}
	if a.inner != nil && b.inner != nil {
		merged.inner = new(s.either(*a.inner, *b.inner))
	} else if merged.inner = a.inner; a.inner == nil {
		merged.inner = b.inner
	}
	return merged
}

// descend goes one level into a value. choose gives the step to take from each
// origin, or false to take that origin whole.
func (s *readSet) descend(from shape, pos policy.Pos, choose func(origin) (facts.Step, bool)) (to shape) {
	for _, o := range from.origins {
		step, ok := choose(o)
		if !ok || len(o.Path) >= maxPath {
			s.whole(o)
			continue
		}
		o.Path, o.Pos = append(slices.Clip(o.Path), step), pos
		if o.Data && !o.ownNode && (len(o.Path) > 1 || step.Kind != facts.Member) {
			s.entries.AddAny(o.Path)
		}
		if step.Kind == facts.Member {
			o.t = memberType(o.t, step.Name)
		} else if o.t != nil {
			o.t = o.t.Elem
		}
		s.add(o.Read)
		to.origins = append(to.origins, o)
	}
	if from.inner != nil {
		return s.either(to, *from.inner)
	}
	return to
}
