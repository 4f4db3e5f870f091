package evaluator

import "github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"

// Sources returns what the set was linked from, in order. The caller must not change
// the files. keeps tells that the set also has parts of an earlier one, for a grace period.
func (s *PolicySet) Sources() (sources []Source, keeps bool) { return s.set.Sources() }

// Reads lists the paths that the set's rules can read. Each starts with "input" or "data". The step "" is any
// key or index, and a path ends with it if all below is read. Disabled policies read nothing.
func (s *PolicySet) Reads() (paths [][]string) {
	for _, profile := range s.set.Profiles {
		for _, p := range profile.Policies {
			for _, rule := range p.Compiled.Rules {
				if rule == nil || p.Mode == ModeDisabled {
					continue
				}
				for _, read := range rule.Reads {
					paths = append(paths, pathOf(read.Data, read.Path, read.Whole))
				}
			}
		}
	}
	return paths
}

func pathOf(inData bool, steps facts.Path, whole bool) []string {
	path := []string{"input"}
	if inData {
		path[0] = "data"
	}
	for _, step := range steps {
		path = append(path, step.Name)
	}
	if whole {
		path = append(path, "")
	}
	return path
}

// Value returns the entry as nil, bool, int64, float64, string, []any and map[string]any. It is read-only.
func (e FeedEntry) Value() any {
	if e.entry == nil {
		return nil
	}
	return e.entry.Value
}
