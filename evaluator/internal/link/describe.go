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
	// PerNode is a read that no two nodes share, so that none shares the rule's verdict.
	PerNode *policy.Error `json:"-"`
}

// Describe lists the profile's policies by order, then name.
func (p *Profile) Describe() []PolicyInfo {
	infos := make([]PolicyInfo, len(p.Policies))
	for i, one := range p.Policies {
		infos[i] = one.describe()
	}
	return infos
}

func (p *Policy) describe() PolicyInfo {
	c := p.Compiled
	info := PolicyInfo{
		Name: p.Name, Description: c.Description, Language: c.Language, Source: p.Source, Pos: c.Pos.String(),
		Settings: policy.Settings{Weight: new(p.Weight), Normalize: p.Normalize, Order: new(p.Order), Mode: p.Mode, Filter: new(p.Filter), Params: p.Params},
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
			info.Rules = append(info.Rules, RuleInfo{Name: kind.String(), Reads: listReads(rule), PerNode: perNodeRead(c, kind)})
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

// identifying lists the values that set each node apart. Sums such as requested
// are not among them: empty nodes share them, and a bind changes one node's.
var identifying = [][]string{
	{"node", "metadata", "name"},
	{"node", "metadata", "uid"},
	{"node", "metadata", "labels", "kubernetes.io/hostname"},
	{"node", "metadata", "annotations", "csi.volume.kubernetes.io/nodeid"},
	{"node", "spec", "podCIDR"},
	{"node", "spec", "podCIDRs"},
	{"node", "spec", "providerID"},
	{"node", "status", "addresses"},
	{"node", "status", "nodeInfo", "machineID"},
	{"node", "status", "nodeInfo", "systemUUID"},
	{"node", "status", "nodeInfo", "bootID"},
}

func perNodeRead(p *policy.Policy, kind policy.Kind) *policy.Error {
	for _, read := range p.Rules[kind].Reads {
		for _, names := range identifying {
			if read.Data || !covers(read, names) {
				continue
			}
			path := staticPrefix(read.Path)
			what, advice := spell(p, path)+", which", ""
			if len(path) < len(names) {
				what, advice = "all of "+what, "; name the keys or fields that it needs"
			}
			return &policy.Error{Pos: read.Pos, Message: kind.String() + " of " + p.Name + " must run afresh for every node: it reads " +
				what + " differs on each" + advice}
		}
	}
	return nil
}

// covers leaves out computed keys, which are recorded as they are used.
func covers(read policy.Read, names []string) bool {
	for i, name := range names {
		if i == len(read.Path) {
			return read.Whole
		}
		if step := read.Path[i]; step.Kind != facts.Each && step != (facts.Step{Name: name}) {
			return false
		}
	}
	return true
}
