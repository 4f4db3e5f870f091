// Package cases runs table tests, written as data, against compiled policies of either language.
//
// A file named *_test.cel.yaml maps <policy>_test to a list of cases:
//
//	databases_test:
//	- name: refuses a spot node
//	  input: {node: {metadata: {labels: {pool: spot}}}}
//	  params: {}  # replaces the policy's defaults, name by name
//	  data: {}    # replaces the data files, key by key
//	  expect: {deny: [node(s) were spot nodes], score: null}
//
// Each key of expect but error names a rule; null expects it to be undefined. A
// score is the raw one. As in the scheduler, a policy that does not apply gives
// nothing. error is a part of the message with which some rule must fail.
package cases

import (
	"errors"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// Suffix ends the name of a file of cases.
const Suffix = "_test.cel.yaml"

// Case is one input and the verdicts expected of it.
type Case struct {
	Policy string
	Name   string
	Pos    policy.Pos
	// Print, if set, receives each line that the policy prints during Run.
	Print func(line string)

	input        facts.Input
	params, data map[string]any
	verdicts     [policy.Kinds]*expectation
	failure      string // a part of the expected error
}

type expectation struct {
	verdict policy.Verdict
	pos     policy.Pos
}

// Parse reads a file of cases. Its error is one *policy.Error, or several joined.
func Parse(file policy.File) ([]Case, error) {
	root, err := yamldoc.Parse(file)
	if err != nil {
		return nil, err
	}
	entries, err := root.Entries()
	if err != nil {
		return nil, err
	}
	var all []Case
	var errs []error
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Key, "_test")
		items, _ := entry.Value.Items()
		if !ok || name == "" || len(items) == 0 {
			return nil, entry.Pos.Errorf("expected <policy>_test, holding a list of cases")
		}
		for _, item := range items {
			c := Case{Policy: name, Pos: item.Pos()}
			errs = append(errs, c.parse(item))
			all = append(all, c)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return all, nil
}

func (c *Case) parse(item *yamldoc.Node) error {
	fields, err := item.Fields("name", "input", "params", "data", "expect")
	if err != nil {
		return err
	}
	if field, ok := fields["name"]; ok {
		c.Name, _ = field.Value.Text()
	}
	if c.Name = policy.Tidy(c.Name, policy.MaxReasonBytes); c.Name == "" {
		return c.Pos.Errorf("the case needs a name")
	}
	if c.params, err = freeMap(fields["params"].Value); err != nil {
		return err
	}
	if c.data, err = freeMap(fields["data"].Value); err != nil {
		return err
	}
	if field, ok := fields["input"]; ok {
		if err := c.parseInput(field.Value); err != nil {
			return err
		}
	}
	if field, ok := fields["expect"]; ok {
		if err := c.parseExpect(field.Value); err != nil {
			return err
		}
	}
	if c.failure == "" && c.verdicts == [policy.Kinds]*expectation{} {
		return c.Pos.Errorf("the case expects nothing; add expect, with a rule's result or an error")
	}
	return nil
}

func freeMap(n *yamldoc.Node) (map[string]any, error) {
	if n == nil {
		return nil, nil
	}
	members, _ := n.Value().(map[string]any)
	_, err := n.Entries()
	return members, err
}

func (c *Case) parseInput(n *yamldoc.Node) error {
	entries, err := n.Entries()
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Key == "params" {
			return entry.Pos.Errorf("put params beside input, not inside it")
		}
		if err := policy.DecodeStrict(map[string]any{entry.Key: entry.Value.Value()}, &c.input); err != nil {
			return entry.Pos.Errorf("input: %s", policy.Tidy(err.Error(), 500))
		}
	}
	return nil
}

func (c *Case) parseExpect(n *yamldoc.Node) error {
	keys := []string{"error"}
	for kind := range policy.Kinds {
		keys = append(keys, kind.String())
	}
	fields, err := n.Fields(keys...)
	if err != nil {
		return err
	}
	if field, ok := fields["error"]; ok {
		if c.failure, _ = field.Value.Value().(string); c.failure == "" {
			return field.Pos.Errorf("error must be a part of the expected message")
		}
	}
	for kind := range policy.Kinds {
		if field, ok := fields[kind.String()]; ok {
			verdict, err := kind.Convert(field.Value.Value())
			if err != nil {
				return field.Pos.Errorf("expect: %v", err)
			}
			c.verdicts[kind] = &expectation{verdict, field.Pos}
		}
	}
	return nil
}
