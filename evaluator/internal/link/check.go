package link

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// eachInputRead reports what check finds in p's reads of the input, each finding once.
func eachInputRead(p *policy.Policy, check func(policy.Kind, policy.Read) string) (errs []error) {
	seen := map[string]bool{}
	for kind, rule := range p.Rules {
		if rule == nil {
			continue
		}
		for _, read := range rule.Reads {
			if read.Data {
				continue
			}
			if problem := check(policy.Kind(kind), read); problem != "" && !seen[read.Pos.String()+problem] {
				seen[read.Pos.String()+problem] = true
				errs = append(errs, read.Pos.Errorf("%s", problem))
			}
		}
	}
	return errs
}

// checkReads refuses paths that cannot exist. In Rego such a path is merely
// undefined, which would switch a deny rule off without a word.
func checkReads(p *policy.Policy) []error {
	return eachInputRead(p, func(kind policy.Kind, read policy.Read) string {
		for _, field := range rootsOf(read) {
			if problem := checkSight(p, kind, read, field); problem != "" {
				return problem
			}
		}
		if read.Lenient {
			return ""
		}
		if problem := checkCountName(p, read.Path); problem != "" {
			return problem
		}
		return checkPath(p, kind, read.Path)
	})
}

// checkSight refuses a read of a top-level field that is not filled in for this kind of rule.
func checkSight(p *policy.Policy, kind policy.Kind, read policy.Read, field *facts.Field) string {
	if kind.Sees(field) {
		return ""
	}
	name := spell(p, facts.Path{{Name: field.Name}})
	if field.Scope != facts.ExtraScope && kind.SeesNode() {
		return fmt.Sprintf("%s is asked about a node and no pod, so it cannot read %s; "+
			"to ask about each running pod, use move", kind, name)
	}
	if field.Scope != facts.ExtraScope {
		return fmt.Sprintf("%s runs once for a pod, before any node is known, so it cannot read %s; "+
			"move this test to deny or score", kind, name)
	}
	if len(read.Path.StaticPrefix()) == 0 {
		return "" // the rule reads all of the input, where the field is simply absent
	}
	return fmt.Sprintf("%s cannot read %s; only %s can", kind, name, strings.Join(policy.KindsThatSee(field), ", "))
}

// rootsOf returns the top-level fields that a read can reach.
func rootsOf(read policy.Read) []*facts.Field {
	switch {
	case len(read.Path) == 0 && !read.Whole:
		return nil
	case len(read.Path) == 0 || read.Path[0].Kind != facts.Member:
		return facts.Schema.Fields
	}
	if field := facts.Schema.Field(read.Path[0].Name); field != nil {
		return []*facts.Field{field}
	}
	return nil
}

// spell writes a path as the policy's language does.
func spell(p *policy.Policy, path facts.Path) string {
	if p.Language == "rego" {
		path = append(facts.Path{{Name: "input"}}, path...)
	}
	return path.String()
}

func checkCountName(p *policy.Policy, path facts.Path) string {
	if len(path) < 2 || path[0] != (facts.Step{Name: "counts"}) || path[1].Kind != facts.Member {
		return ""
	}
	if computed := p.Rules[policy.Counts] != nil && p.CountNames == nil; computed || slices.Contains(p.CountNames, path[1].Name) {
		return ""
	}
	return fmt.Sprintf("%s does not exist: the policy's counts asks no such question%s", spell(p, path[:2]), policy.Suggest(path[1].Name, p.CountNames))
}

func checkPath(p *policy.Policy, kind policy.Kind, path facts.Path) string {
	t := facts.Schema
	for i, step := range path {
		switch {
		case t.Kind == facts.Any, t.Kind == facts.Object && step.Kind != facts.Member:
			return ""
		case t.Kind == facts.Map, t.Kind == facts.List && step.Kind != facts.Member:
			t = t.Elem
		case t.Kind != facts.Object:
			return fmt.Sprintf("%s does not exist: %s is of type %s", spell(p, path[:i+1]), spell(p, path[:i]), t.Kind)
		case t.Field(step.Name) == nil:
			var known []string
			for _, field := range t.Fields {
				known = append(known, field.Name)
			}
			return fmt.Sprintf("%s does not exist%s", spell(p, path[:i+1]), policy.Suggest(step.Name, known))
		case !kind.SeesNode() && path[0].Name == "counts" && slices.Contains(cluster.NodeFields, step.Name):
			return fmt.Sprintf("%s depends on a node, so %s cannot read it; use total or groups", spell(p, path[:i+1]), kind)
		case t.Field(step.Name).ScoreOnly && kind.Role() != policy.Scores:
			return fmt.Sprintf("%s is known only after the filters have run, so only score can read it", spell(p, path[:i+1]))
		default:
			t = t.Field(step.Name).Type
		}
	}
	return ""
}

// checkParamReads refuses static paths that neither the declared nor the effective params have.
func checkParamReads(p *policy.Policy, effective map[string]any) []error {
	return eachInputRead(p, func(_ policy.Kind, read policy.Read) string {
		if read.Lenient || len(read.Path) < 2 || read.Path[0] != (facts.Step{Name: "params"}) {
			return ""
		}
		depth, known := missingParam(effective, read.Path)
		if declared, _ := missingParam(p.Settings.Params, read.Path); depth == 0 || declared == 0 {
			return ""
		}
		hint := policy.Suggest(read.Path[depth].Name, known)
		if hint == "" {
			hint = "; declare it, with a default, under params"
		}
		return fmt.Sprintf("%s does not exist%s", spell(p, read.Path[:depth+1]), hint)
	})
}

// missingParam returns the index of the first step that params lacks, or 0, and the keys
// that there are instead. Below the top, an empty map stands for one of any keys.
func missingParam(params map[string]any, path facts.Path) (depth int, known []string) {
	for depth = 1; depth < len(path) && path[depth].Kind == facts.Member; depth++ {
		value, ok := params[path[depth].Name]
		if !ok {
			return depth, slices.Sorted(maps.Keys(params))
		}
		if params, _ = value.(map[string]any); len(params) == 0 {
			break
		}
	}
	return 0, nil
}

// usesParam reports whether the policy declares a param, or may read it.
func usesParam(p *policy.Policy, name string) bool {
	if _, declared := p.Settings.Params[name]; declared {
		return true
	}
	return len(eachInputRead(p, func(_ policy.Kind, read policy.Read) string {
		named := len(read.Path) > 1 && read.Path[1].Kind == facts.Member
		if slices.Contains(rootsOf(read), facts.Schema.Field("params")) &&
			(named && read.Path[1].Name == name || !named && len(p.Settings.Params) == 0) {
			return "read"
		}
		return ""
	})) > 0
}
