package lint

import (
	"regexp"
	"slices"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
	"github.com/policyscheduler/policy-scheduler/internal/textfile"
)

// SniffSize is how much of the start of a file AdviceOnName needs.
const SniffSize = 4 << 10

var (
	// setAside matches the names of backups, templates, documents and files that were turned off on purpose.
	setAside = regexp.MustCompile(`(?i)[._-](bak|backup|orig|old|rej|sw[a-p]|te?mp|save|disabled|off|ignored?|` +
		`example|sample|dist|tmpl|tpl|template|j2|in|md|patch|diff|sig|sha256|gz|dpkg-\w+|rpm\w+)$`)
	// nearName matches x.rego.txt, x.cel, settings.yaml.txt and slips of the finger such as x.rgo.
	nearName = regexp.MustCompile(`(?i)\.(rego|cel)\b|\.(ya?ml|json)(\.txt|\.text|\s+)$|` +
		`\.(rgo|reg|rgeo|reog|ergo|regoo|regos|yam|ymal|yaml{2}|ymll|yalm|jsn|josn|jsonc|json5)$`)
	regoText = regexp.MustCompile(`\A(\s*#.*\n)*\s*package[ \t]+(scheduler|lib)\.`)
	celText  = regexp.MustCompile(`\A(\s*#.*\n|---\n)*\s*[\w-]+:[ \t]*\n(?s:.*\n)?[ \t]+deny:[ \t]*\n[ \t]+- +(when|message\w*):`)
	// celExpression matches text that reads the input.
	celExpression = regexp.MustCompile(`\b(pod|node)\.(metadata|spec|status)\b|` +
		`\b(params|data|variables|counts|requests|requested|allocatable|owners|neighbors)(\.[a-z?]|\[)`)
)

// AdviceOnName says how to rename a file that is not read, if its name or its start looks like a policy's.
func AdviceOnName(base string, start []byte) string {
	if setAside.MatchString(base) {
		return ""
	}
	start = start[:min(len(start), SniffSize)]
	if text, err := textfile.Decode(start); err == nil {
		start = text
	}
	lower := strings.ToLower(base)
	switch {
	case LooksLikeRego(start) || nearName.MatchString(base) && strings.Contains(lower, ".rego"):
		return "a Rego file's name must end in .rego"
	case celText.Match(start) || nearName.MatchString(base) && strings.Contains(lower, ".cel"):
		return "a CEL file's name must end in .cel.yaml"
	case nearName.MatchString(base):
		return "only names that end in .rego, .yaml, .yml or .json are read"
	}
	return ""
}

// LooksLikeRego reports whether a file starts with the package line of a policy or a library.
func LooksLikeRego(text []byte) bool { return regoText.Match(text[:min(len(text), SniffSize)]) }

// Misfiled is data that has the shape of a policy, of settings or of tests.
type Misfiled struct {
	path    facts.Path // within data
	pos     policy.Pos
	message string
}

// FindMisfiled returns the first top-level key of a data file that does not look like data, if there is one.
func FindMisfiled(file policy.File, folders []string, value any) []Misfiled {
	members, _ := value.(map[string]any)
	var key, message string
	for name, member := range members {
		if found := shapeOf(name, member, members); found != "" && (message == "" || name < key) {
			key = name
			message = found
		}
	}
	if LooksLikeRego(file.Text) {
		message = "it looks like Rego, so name it *.rego"
	}
	if message == "" {
		return nil
	}
	var steps facts.Path
	for _, name := range append(slices.Clone(folders), key) {
		steps = append(steps, facts.Step{Name: name})
	}
	return []Misfiled{{steps, yamldoc.KeyPos(file, key), message}}
}

// shapeOf says what an entry of a data file looks like, or "" if it looks like data.
func shapeOf(key string, value any, file map[string]any) string {
	members, _ := value.(map[string]any)
	items, _ := value.([]any)
	switch {
	case isCELRule(key, value) || anyEntry(members, isCELRule):
		return "it looks like a CEL policy, so name it *.cel.yaml"
	case key == "settings" && anyEntry(members, func(_ string, one any) bool { return isSettings(one) }):
		return "it looks like settings, so name it settings.yaml"
	case isSettings(value) && (members["mode"] != nil || members["params"] != nil):
		return "it looks like settings, which go under the key settings in settings.yaml"
	case strings.HasSuffix(key, "_test") && slices.ContainsFunc(items, func(item any) bool { return hasKey(item, "expect") }):
		return "it looks like test cases, so name it *_test.cel.yaml"
	case key == "kind" && value == "ConfigMap" && file["apiVersion"] == "v1":
		return "it is a ConfigMap's manifest, and the files within it are not loaded"
	}
	return ""
}

func isCELRule(name string, value any) bool {
	switch v := value.(type) {
	case []any:
		return strings.HasPrefix(name, policy.Deny.String()) && slices.ContainsFunc(v, func(item any) bool {
			return hasKey(item, "when") || hasKey(item, "message") || hasKey(item, "messageExpression")
		})
	case string:
		return slices.Contains(ruleNames, name) && celExpression.MatchString(v)
	}
	return false
}

var ruleNames = policy.RuleNames()

func isSettings(value any) bool {
	members, _ := value.(map[string]any)
	return len(members) > 0 && !anyEntry(members, func(name string, member any) bool {
		return !slices.Contains(policy.SettingNames, name) || new(policy.Settings).Set(name, member) != nil
	})
}

func hasKey(value any, key string) bool {
	members, _ := value.(map[string]any)
	_, ok := members[key]
	return ok
}

func anyEntry(members map[string]any, test func(name string, value any) bool) bool {
	for name, value := range members {
		if test(name, value) {
			return true
		}
	}
	return false
}

// unreadMisfiled reports data that looks like something else. If a rule reads it, it is data after all.
func (p *Profile) unreadMisfiled() (warnings []Warning) {
	var used facts.Reads
	for _, one := range p.Policies {
		for _, rule := range one.Rules {
			if rule == nil {
				continue
			}
			for _, read := range rule.Reads {
				if read.Data {
					used.Add(read.Path, read.Whole)
				}
			}
		}
	}
	for _, s := range p.Sources {
		for _, m := range s.Misfiled {
			if !used.Reaches(m.path) {
				warnings = append(warnings, Warnf(s.Name, m.pos, "the file is read as data, which no rule uses; %s", m.message))
			}
		}
	}
	return warnings
}
