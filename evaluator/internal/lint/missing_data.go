package lint

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// missingData reports the paths into data that rules read and no source defines.
// In Rego such a path is merely undefined, which switches a deny rule off.
func (p *Profile) missingData() (warnings []Warning) {
	for _, one := range p.Policies {
		for kind, runs := range one.Runs {
			if !runs {
				continue
			}
			for _, read := range one.Rules[kind].Reads {
				if read.Data && !read.Lenient {
					warnings = slices.Concat(warnings, p.checkDataRead(one, read), p.checkDataCondition(one, read))
				}
			}
		}
	}
	return warnings
}

func (p *Profile) checkDataRead(reader Policy, read policy.Read) []Warning {
	if len(read.Path) == 0 || read.Path[0].Kind != facts.Member {
		return nil
	}
	depth, keys, missing := missingStep([]any{p.Data}, read.Path)
	if !missing {
		return nil
	}
	name := dataPath(read.Path[:depth+1])
	hint := policy.Suggest(read.Path[depth].Name, keys)
	code := reader.Source.Rego
	isRego := reader.Language == "rego"
	static := read.Path.StaticPrefix()
	writtenOut := isRego && depth < len(static) && code.Findings.DataRefs[dataPath(static)]
	switch {
	case depth == 0 && isRego && slices.Contains(code.DataRoots, read.Path[0].Name):
		name = dataPath(static)
		hint = cmp.Or(policy.Suggest(name, code.Findings.RulePaths),
			"; a source sees only its own packages and the shipped data.lib")
	case depth == 0:
		hint = cmp.Or(p.hintFromFileName(read.Path), hint)
	case hint == "" && !writtenOut:
		// The rule may give a default, as object.get and CEL's ? do.
		return nil
	}
	warning := Warnf(reader.Source.Name, read.Pos, "no source defines %s%s", name, hint)
	warning.MissingData = name
	return []Warning{warning}
}

// checkDataCondition reports a word such as no where Rego wants a boolean. It is text, which passes
// for true on its own and equals neither true nor false.
func (p *Profile) checkDataCondition(reader Policy, read policy.Read) []Warning {
	name := dataPath(read.Path)
	if reader.Language != "rego" || !reader.Source.Rego.Findings.Conditions[name] {
		return nil
	}
	var words []string
	for _, value := range valuesAt(p.Data, read.Path) {
		if _, isWord := policy.BooleanWord(value); isWord {
			words = append(words, value.(string))
		}
	}
	if len(words) == 0 {
		return nil
	}
	return []Warning{Warnf(reader.Source.Name, read.Pos,
		"%s is the text %q, which is not a boolean; write true or false in the data", name, slices.Min(words))}
}

// valuesAt returns all that a path can reach in params or data.
func valuesAt(root any, steps facts.Path) []any {
	values := []any{root}
	for _, step := range steps {
		values = descend(values, step)
	}
	return values
}

func dataPath(steps facts.Path) string { return append(facts.Path{{Name: "data"}}, steps...).String() }

// missingStep follows steps from values. If it comes to a named step that no value has, it returns that
// step's index and the keys that there are instead. Below the top, an empty map stands for one of any keys.
func missingStep(values []any, steps facts.Path) (depth int, keys []string, missing bool) {
	for depth, step := range steps {
		if step.Kind != facts.Member && !slices.ContainsFunc(steps[depth:], isNamed) {
			break
		}
		next := descend(values, step)
		if len(next) > 0 {
			values = next
			continue
		}
		for _, value := range values {
			members, _ := value.(map[string]any)
			keys = slices.AppendSeq(keys, maps.Keys(members))
		}
		slices.Sort(keys)
		open := depth > 0 && !slices.ContainsFunc(values, hasContent)
		return depth, slices.Compact(keys), step.Kind == facts.Member && !open
	}
	return 0, nil, false
}

func isNamed(step facts.Step) bool { return step.Kind == facts.Member }

func hasContent(value any) bool {
	members, isMap := value.(map[string]any)
	return value != nil && (!isMap || len(members) > 0)
}

func descend(values []any, step facts.Step) (next []any) {
	for _, value := range values {
		members, _ := value.(map[string]any)
		items, _ := value.([]any)
		if !isNamed(step) {
			next = append(slices.AppendSeq(next, maps.Values(members)), items...)
		} else if member, ok := members[step.Name]; ok {
			next = append(next, member)
		}
	}
	return next
}

// hintFromFileName explains a path that starts with the name of a data file.
func (p *Profile) hintFromFileName(steps facts.Path) string {
	for _, s := range p.Sources {
		for _, file := range s.DataFiles {
			if strings.TrimSuffix(path.Base(file), path.Ext(file)) == steps[0].Name {
				return "; the keys of " + file + " are not under the file's name"
			}
		}
	}
	return ""
}
