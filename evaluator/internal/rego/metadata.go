package rego

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// readMetadata takes the description and settings from the package's METADATA.
func readMetadata(p *policy.Policy, modules []*ast.Module) error {
	var errs []error
	for _, module := range modules {
		for _, block := range module.Annotations {
			if block.Scope != "package" && block.Scope != "subpackages" {
				errs = append(errs, checkRuleMetadata(module, block))
				continue
			}
			p.Pos, p.Description = posOf(module.Package.Location), strings.TrimSpace(block.Description)
			// The allowed values come last, since they refer to the params.
			names := slices.Sorted(maps.Keys(block.Custom))
			if i := slices.Index(names, policy.AllowedKey); i >= 0 {
				names = append(slices.Delete(names, i, i+1), policy.AllowedKey)
			}
			for _, name := range names {
				if err := set(p, name, block.Custom[name]); err != nil {
					errs = append(errs, settingPos(module, block, name).Errorf("%v", err))
				}
			}
		}
	}
	return errors.Join(errs...)
}

// checkRuleMetadata refuses settings above a rule, where they would do nothing.
func checkRuleMetadata(module *ast.Module, block *ast.Annotations) error {
	for _, name := range policy.SettingNames {
		if _, ok := block.Custom[name]; ok {
			return settingPos(module, block, name).Errorf("%s is a setting of the whole policy; move it to the METADATA above the package line", name)
		}
	}
	return nil
}

func set(p *policy.Policy, name string, yaml any) error {
	value, err := ast.InterfaceToValue(yaml)
	if err != nil {
		return err
	}
	free, err := toResult(value)
	if err != nil {
		return err
	}
	if name == policy.AllowedKey {
		p.Allowed, err = policy.ParseAllowed(free, p.Settings.Params)
		return err
	}
	return p.Settings.Set(name, free)
}

// settingPos finds the line of a setting, or else the start of its block.
func settingPos(module *ast.Module, block *ast.Annotations, name string) policy.Pos {
	pos := posOr(block.Location, posOf(module.Package.Location))
	for _, comment := range module.Comments {
		text := strings.TrimLeft(string(comment.Text), " ")
		if comment.Location.Row > pos.Line && strings.HasPrefix(text, name+":") {
			pos = posOf(comment.Location)
			pos.Column += len("#") + len(comment.Text) - len(text)
			break
		}
	}
	return pos
}
