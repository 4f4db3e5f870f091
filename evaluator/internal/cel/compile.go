// Package cel compiles the policies of a *.cel.yaml file.
package cel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

const variablePrefix = "variables."

var (
	policyName   = regexp.MustCompile(`^[A-Za-z_][\w-]{0,99}$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// Compile returns a file's policies in the order written. Its error is one
// *policy.Error, or several joined.
func Compile(file policy.File) ([]*policy.Policy, error) {
	return compileWithin(policy.CompileTimeout, file)
}

// compileWithin looks at the time between expressions, whose sizes are bounded.
func compileWithin(limit time.Duration, file policy.File) (policies []*policy.Policy, err error) {
	budget := cputime.Limit(context.Background(), limit)
	defer budget.Stop()
	defer func() {
		if cause := recover(); cause != nil {
			policies, err = nil, policy.Pos{File: file.Name}.Errorf("internal error: %v", cause)
		}
	}()
	l, err := sharedLanguage()
	if err != nil {
		return nil, fmt.Errorf("set up CEL: %w", err)
	}
	root, err := yamldoc.Parse(file)
	if err != nil {
		return nil, err
	}
	entries, err := root.Entries()
	if err != nil {
		return nil, err
	}
	var errs []error
	locator := yamldoc.NewLocator(file)
	for _, entry := range entries {
		c := &compiler{language: l, scope: l.env, locator: locator, budget: budget, variables: &variables{index: map[string]int{}}}
		p, err := c.policy(entry)
		if errors.Is(err, errOverdue) {
			return nil, entry.Pos.Errorf("the file took more than %v to compile; simplify it, or move values to a data file", limit)
		}
		policies, errs = append(policies, p), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(policies) > 0 { // the file's own warnings travel with its first policy
		policies[0].Warnings = append(policies[0].Warnings, root.Warnings()...)
	}
	return policies, nil
}

// compiler compiles one policy.
type compiler struct {
	*language
	scope     *celgo.Env // knows the variables compiled so far
	locator   *yamldoc.Locator
	variables *variables
	budget    *cputime.Budget
}

var errOverdue = errors.New("out of time")

func (c *compiler) policy(entry yamldoc.Entry) (*policy.Policy, error) {
	keys := slices.Concat([]string{"description", "variables", policy.AllowedKey}, policy.RuleNames())
	for _, name := range policy.SettingNames {
		if !slices.Contains(keys, name) {
			keys = append(keys, name)
		}
	}
	if err := checkName(entry, keys); err != nil {
		return nil, err
	}
	fields, err := entry.Value.Fields(keys...)
	if err != nil {
		return nil, err
	}
	p := &policy.Policy{Name: entry.Key, Language: "cel", Pos: entry.Pos, Warnings: entry.Value.ParamWarnings()}
	// move names both a setting and a rule. Its value tells which.
	settings := maps.Clone(fields)
	if move, ok := fields["move"]; ok && new(policy.Settings).Set("move", move.Value.Value()) == nil {
		delete(fields, "move")
	} else {
		delete(settings, "move")
	}
	errs := []error{describe(p, settings)}
	if field, ok := fields["variables"]; ok {
		if err := c.declareAll(field.Value); err != nil {
			return nil, errors.Join(append(errs, err)...)
		}
	}
	for kind := range policy.Kinds {
		if field, ok := fields[kind.String()]; ok {
			errs = append(errs, c.rule(p, kind, field))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if p.Rules == [policy.Kinds]*policy.Rule{} {
		return nil, entry.Pos.Errorf("policy %s has no rule; add one of %s", p.Name, strings.Join(policy.RuleNames(), ", "))
	}
	return p, nil
}

func checkName(entry yamldoc.Entry, keys []string) error {
	_, isMap := entry.Value.Value().(map[string]any)
	switch {
	case !policyName.MatchString(entry.Key):
		return entry.Pos.Errorf("%q is no policy name; use up to 100 letters, digits, _ and -", policy.Tidy(entry.Key, 120))
	case strings.HasSuffix(entry.Key, "_test"):
		return entry.Pos.Errorf("%s holds test cases; move it to a file named *_test.cel.yaml", entry.Key)
	case !isMap && slices.Contains(keys, entry.Key):
		return entry.Pos.Errorf("top-level keys name policies; indent %s under a name", entry.Key)
	}
	return nil
}

// describe fills in the description and the settings.
func describe(p *policy.Policy, fields map[string]yamldoc.Entry) error {
	var errs []error
	if field, ok := fields["description"]; ok {
		text, ok := field.Value.Text()
		if p.Description = strings.TrimSpace(text); !ok {
			errs = append(errs, field.Value.Pos().Errorf("description must be text"))
		}
	}
	for _, name := range policy.SettingNames {
		if field, ok := fields[name]; ok {
			if err := p.Settings.Set(name, field.Value.Value()); err != nil {
				errs = append(errs, field.Value.Pos().Errorf("%v", err))
			}
		}
	}
	if field, ok := fields[policy.AllowedKey]; ok {
		var err error
		if p.Allowed, err = policy.ParseAllowed(field.Value.Value(), p.Settings.Params); err != nil {
			errs = append(errs, field.Pos.Errorf("%v", err))
		}
	}
	return errors.Join(errs...)
}

func (c *compiler) declareAll(n *yamldoc.Node) error {
	items, err := n.Items()
	if err != nil {
		return n.Pos().Errorf("variables must be a list of {name, expression}")
	}
	if len(items) > MaxVariables {
		return n.Pos().Errorf("the policy has more than %d variables", MaxVariables)
	}
	for _, item := range items {
		if err := c.declare(item); err != nil {
			return err
		}
	}
	return nil
}

func (c *compiler) declare(item *yamldoc.Node) error {
	fields, err := item.Fields("name", "expression")
	if err != nil {
		return err
	}
	if len(fields) != 2 {
		return item.Pos().Errorf("a variable needs a name and an expression")
	}
	name, _ := fields["name"].Value.Text()
	_, repeated := c.variables.index[variablePrefix+name]
	if pos := fields["name"].Value.Pos(); !variableName.MatchString(name) {
		return pos.Errorf("%q is no variable name; use letters, digits and _", policy.Tidy(name, 100))
	} else if repeated {
		return pos.Errorf("variable %s is declared twice", name)
	}
	x, err := c.expression("variable "+name, fields["expression"].Value)
	if err != nil {
		return err
	}
	if c.scope, err = c.scope.Extend(celgo.Variable(variablePrefix+name, declaredType(x.resultType()))); err != nil {
		return item.Pos().Errorf("%v", err)
	}
	c.variables.index[variablePrefix+name] = len(c.variables.list)
	c.variables.list = append(c.variables.list, x)
	return nil
}

// declaredType keeps types from growing deeper with each variable, which would slow the checker.
func declaredType(t *types.Type) *types.Type {
	const maxTypeName = 200
	if len(t.String()) > maxTypeName {
		return types.DynType
	}
	return t
}
