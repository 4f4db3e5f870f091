package link

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// warnMissingData reports the paths into data that rules read and no source defines.
// In Rego such a path is merely undefined, which switches a deny rule off.
func (l *linker) warnMissingData(profile *Profile) {
	for _, p := range profile.Policies {
		for kind, rule := range p.Rules {
			if rule == nil {
				continue
			}
			for _, read := range p.Compiled.Rules[kind].Reads {
				if read.Data && !read.Lenient {
					l.checkDataRead(l.definitions[p.Name], read)
					l.checkDataCondition(l.definitions[p.Name], read)
				}
			}
		}
	}
}

func (l *linker) checkDataRead(d definition, read policy.Read) {
	if len(read.Path) == 0 || read.Path[0].Kind != facts.Member {
		return
	}
	depth, keys, missing := missingStep([]any{l.data.root}, read.Path)
	if !missing {
		return
	}
	name := dataPath(read.Path[:depth+1])
	hint := policy.Suggest(read.Path[depth].Name, keys)
	code := l.bundles[d.layer].rego
	isRego := d.Language == "rego"
	static := staticPrefix(read.Path)
	writtenOut := isRego && depth < len(static) && code.Findings.DataRefs[dataPath(static)]
	switch {
	case depth == 0 && isRego && slices.Contains(code.DataRoots, read.Path[0].Name):
		name = dataPath(static)
		hint = cmp.Or(policy.Suggest(name, code.Findings.RulePaths), "; a source sees only its own packages and the shipped data.lib")
	case depth == 0:
		hint = cmp.Or(l.hintFromFileName(read.Path), hint)
	case hint == "" && !writtenOut:
		// The rule may give a default, as object.get and CEL's ? do.
		return
	}
	l.warn(d.layer, read.Pos, "no source defines %s%s", name, hint)
	l.warnings[len(l.warnings)-1].MissingData = name
}

// checkDataCondition reports a word such as no where Rego wants a boolean. It is text, which passes
// for true on its own and equals neither true nor false.
func (l *linker) checkDataCondition(d definition, read policy.Read) {
	name := dataPath(read.Path)
	if d.Language != "rego" || !l.bundles[d.layer].rego.Findings.Conditions[name] {
		return
	}
	values := []any{l.data.root}
	for _, step := range read.Path {
		values = descend(values, step)
	}
	var words []string
	for _, value := range values {
		if _, isWord := policy.BooleanWord(value); isWord {
			words = append(words, value.(string))
		}
	}
	if len(words) > 0 {
		l.warn(d.layer, read.Pos, "%s is the text %q, which is not a boolean; write true or false in the data", name, slices.Min(words))
	}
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
func (l *linker) hintFromFileName(steps facts.Path) string {
	for _, b := range l.bundles {
		for _, file := range b.files {
			base := path.Base(file.Name)
			if roleOf(base) == dataFile && strings.TrimSuffix(base, path.Ext(base)) == steps[0].Name {
				return "; the keys of " + file.Name + " are not under the file's name"
			}
		}
	}
	return ""
}
