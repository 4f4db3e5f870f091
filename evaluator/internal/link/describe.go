package link

import (
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// PolicyInfo describes a policy as one profile has it. Its maps must not be changed.
type PolicyInfo struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Language    string          `json:"language"`
	Source      string          `json:"source"`
	Pos         string          `json:"position"`
	Settings    policy.Settings `json:"settings"` // as they are in force
	Rules       []RuleInfo      `json:"rules"`
	// Files are those that hold its rules, without libraries.
	Files []File `json:"-"`
	// Libraries holds the files of the packages that its rules use, by package, such as lib.tolerations.
	Libraries map[string][]File `json:"-"`
	// Allowed lists the values that params may have, for those that the policy limits.
	Allowed map[string][]any `json:"allowed,omitempty"`
}

// RuleInfo says what a rule can read, also through libraries and functions.
type RuleInfo struct {
	Name  string   `json:"name"`
	Reads []string `json:"reads"`
	// Liftable marks a deny that evicting pods could lift, if no settings give preempt.
	Liftable *policy.Error `json:"-"`
	// Off tells that the policy's settings keep the rule from running.
	Off bool `json:"-"`
	// Tasks are those in which it runs, the most usual first.
	Tasks []policy.Task `json:"-"`
}

// Describe lists the profile's policies by order, then name.
func (p *Profile) Describe() []PolicyInfo {
	infos := make([]PolicyInfo, 0, len(p.Policies))
	for _, one := range p.Policies {
		if !one.remainder {
			infos = append(infos, one.describe())
		}
	}
	return infos
}

func (p *Policy) describe() PolicyInfo {
	c := p.written()
	info := PolicyInfo{
		Name: p.Name, Description: c.Description, Language: c.Language, Source: p.Source, Pos: c.Pos.String(),
		Settings: policy.Settings{Weight: new(p.Weight), Normalize: p.Normalize, Order: new(p.Order), Mode: p.Mode, Filter: new(p.Filter), Params: p.Params},
	}
	info.Settings.Preempt = p.Preempt
	info.Settings.NamespaceSelector, info.Settings.Percent = p.NamespaceSelector, p.Percent
	if p.Stock {
		info.Settings.Stock = new(true)
	}
	if p.Transient {
		info.Settings.Transient = new(true)
	}
	if p.Move {
		info.Settings.Move = new(true)
	}
	info.Allowed = c.Allowed
	info.Libraries = map[string][]File{}
	for name, files := range c.Libraries {
		for _, file := range files {
			info.Libraries[name] = append(info.Libraries[name], File{Name: file.Name, Data: file.Text})
		}
	}
	names := []string{c.Pos.File}
	for kind := range policy.Kinds {
		if rule := c.Rules[kind]; rule != nil {
			names = append(names, rule.Pos.File)
			info.Rules = append(info.Rules, RuleInfo{
				Name: kind.String(), Reads: listReads(rule), Liftable: p.liftable(kind), Off: p.Rules[kind] == nil,
				Tasks: kind.Tasks(),
			})
		}
	}
	for _, file := range p.bundle.files {
		if slices.Contains(names, file.Name) {
			info.Files = append(info.Files, File{Name: file.Name, Data: file.Text})
		}
	}
	return info
}

func listReads(rule *policy.Rule) []string {
	var input, data facts.Reads
	for _, read := range rule.Reads {
		if read.Data {
			data.Add(read.Path, read.Whole)
		} else {
			input.Add(read.Path, read.Whole)
		}
	}
	paths := []string{}
	input.Walk(func(path facts.Path, _ bool) {
		if len(path) == 0 || path[0].Kind != facts.Member {
			path = append(facts.Path{{Name: "input"}}, path...)
		}
		paths = append(paths, path.String())
	})
	data.Walk(func(path facts.Path, _ bool) {
		paths = append(paths, append(facts.Path{{Name: "data"}}, path...).String())
	})
	return paths
}

// liftable points out a rule that eviction could lift, since its author may expect that.
func (p *Policy) liftable(kind policy.Kind) *policy.Error {
	rule := p.Rules[kind]
	if kind != policy.Deny || rule == nil || !rule.Evictable || p.Preempt != nil {
		return nil
	}
	return &policy.Error{Pos: rule.Pos, Message: "deny of " + p.Name + " depends on other pods, and none is " +
		"evicted to pass it; set preempt to true to let a pod of higher priority do that, or to false if it should wait"}
}
