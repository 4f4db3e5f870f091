package policy

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"

// NodeName is the path of the node's name in the input.
var NodeName = facts.Path{{Name: "node"}, {Name: "metadata"}, {Name: "name"}}

// EntryReads tells of which top-level maps of data a rule may read more than the entry under the node's name.
// The zero value has none.
type EntryReads struct {
	all  bool
	keys map[string]bool
}

// AddAny notes that any entry may be read of the map at which a path into data starts.
func (r *EntryReads) AddAny(path facts.Path) {
	if len(path) == 0 || path[0].Kind != facts.Member {
		r.all = true
		return
	}
	if r.keys == nil {
		r.keys = map[string]bool{}
	}
	r.keys[path[0].Name] = true
}

// Merge adds all that other has.
func (r *EntryReads) Merge(other EntryReads) {
	r.all = r.all || other.all
	for key := range other.keys {
		r.AddAny(facts.Path{{Name: key}})
	}
}

// OnlyOwnNode reports whether the rule reads no more of data[key] than the node's own entry, if that is a map.
func (r *EntryReads) OnlyOwnNode(key string) bool { return !r.all && !r.keys[key] }
