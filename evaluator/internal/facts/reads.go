package facts

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// StepKind says how a Step goes down into a value.
type StepKind uint8

// The kinds of step.
const (
	// Member goes to one member or map entry. Whether it is present is read too.
	Member StepKind = iota
	// Each goes to every element or entry, and reads the length and the keys.
	// It also stands for a list index.
	Each
	// Computed goes to map entries under keys known only at run time. The
	// program must record each such key, present or not, when it runs.
	Computed
)

// Step is one level of a Path.
type Step struct {
	Kind StepKind
	Name string // of a Member
}

// Path leads from the root of the input or of data to a value.
type Path []Step

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func (p Path) String() string {
	var b strings.Builder
	for _, step := range p {
		switch {
		case step.Kind == Each:
			b.WriteString("[*]")
		case step.Kind == Computed:
			b.WriteString("[key]")
		case identifier.MatchString(step.Name):
			b.WriteString("." + step.Name)
		default:
			b.WriteString("[" + strconv.Quote(step.Name) + "]")
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

// Reads is a set of paths, as a tree. Reaching a value reads its presence, and
// all of it if it is a scalar; Whole reads everything below. A map entry can be
// reached through Members, Each and Computed at once.
type Reads struct {
	Whole    bool
	Members  []Branch // sorted by name
	Each     *Reads
	Computed *Reads
}

// Branch is a named part of Reads.
type Branch struct {
	Name string
	*Reads
}

// Add puts path into the set; with whole, everything below it too.
func (r *Reads) Add(path Path, whole bool) {
	for _, step := range path {
		if r.Whole {
			return
		}
		r = r.child(step)
	}
	if whole {
		*r = Reads{Whole: true}
	}
}

func (r *Reads) child(step Step) *Reads {
	slot := &r.Each
	switch step.Kind {
	case Computed:
		slot = &r.Computed
	case Member:
		byName := func(b Branch, name string) int { return strings.Compare(b.Name, name) }
		i, found := slices.BinarySearchFunc(r.Members, step.Name, byName)
		if !found {
			r.Members = slices.Insert(r.Members, i, Branch{Name: step.Name})
		}
		slot = &r.Members[i].Reads
	}
	if *slot == nil {
		*slot = &Reads{}
	}
	return *slot
}

// Member returns the branch called name, or nil. r may be nil.
func (r *Reads) Member(name string) *Reads {
	if r != nil {
		for _, b := range r.Members {
			if b.Name == name {
				return b.Reads
			}
		}
	}
	return nil
}

// Walk calls visit for each path that ends in the set. visit must not keep path.
func (r *Reads) Walk(visit func(path Path, whole bool)) { r.walk(nil, visit) }

func (r *Reads) walk(path Path, visit func(Path, bool)) {
	if r.Whole || len(path) > 0 && len(r.Members) == 0 && r.Each == nil && r.Computed == nil {
		visit(path, r.Whole)
		return
	}
	for _, b := range r.Members {
		b.walk(append(path, Step{Member, b.Name}), visit)
	}
	if r.Each != nil {
		r.Each.walk(append(path, Step{Kind: Each}), visit)
	}
	if r.Computed != nil {
		r.Computed.walk(append(path, Step{Kind: Computed}), visit)
	}
}

// String lists the paths; equal sets give equal strings.
func (r *Reads) String() string {
	var b strings.Builder
	r.Walk(func(path Path, whole bool) {
		b.WriteString(path.String())
		if !whole {
			b.WriteByte('?')
		}
		b.WriteByte(' ')
	})
	return strings.TrimSpace(b.String())
}

// Reaches reports whether the value at path, which has only Member steps, can be read. r may be nil.
func (r *Reads) Reaches(path Path) bool {
	if r == nil || r.Whole || len(path) == 0 {
		return r != nil
	}
	return r.Member(path[0].Name).Reaches(path[1:]) || r.Each.Reaches(path[1:]) || r.Computed.Reaches(path[1:])
}

// StaticPrefix returns the steps before the first one that names no member.
func (p Path) StaticPrefix() Path {
	if i := slices.IndexFunc(p, func(s Step) bool { return s.Kind != Member }); i >= 0 {
		return p[:i]
	}
	return p
}
