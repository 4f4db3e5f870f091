package cel

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/common/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

// expectation is the type that an expression must have, as far as the checker can tell.
type expectation struct {
	words    string
	kinds    []types.Kind // a list is one of strings
	nullable bool
}

var (
	aCondition = expectation{"true or false", []types.Kind{types.BoolKind}, false}
	aMessage   = expectation{"a string or a list of strings", []types.Kind{types.StringKind, types.ListKind}, false}
	aNumber    = expectation{"a number", []types.Kind{types.IntKind, types.UintKind, types.DoubleKind}, true}
	aMap       = expectation{"a map", []types.Kind{types.MapKind}, true}

	// expected goes by the type of a rule's form.
	expected = map[facts.Kind]expectation{
		facts.Bool:  {aCondition.words, aCondition.kinds, true},
		facts.List:  {"a list of strings", []types.Kind{types.ListKind}, true},
		facts.Map:   aMap,
		facts.Float: aNumber,
	}
)

func (e expectation) admits(t *types.Type) bool {
	switch {
	case t.Kind() == types.DynKind:
		return true
	case t.Kind() == types.NullTypeKind:
		return e.nullable
	case t.TypeName() == types.OptionalType.TypeName():
		return e.nullable && e.admits(t.Parameters()[0])
	case t.Kind() == types.ListKind:
		if element := t.Parameters()[0].Kind(); element != types.StringKind && element != types.DynKind {
			return false
		}
	}
	return slices.Contains(e.kinds, t.Kind())
}

func (c *compiler) typed(what string, n *yamldoc.Node, want expectation) (*expression, error) {
	x, err := c.expression(what, n)
	if err == nil && !want.admits(x.resultType()) {
		return nil, x.pos.Errorf("%s has type %s; return %s", what, x.resultType(), want.words)
	}
	return x, err
}

// rule compiles one rule into p. An empty deny or counts is no rule.
func (c *compiler) rule(p *policy.Policy, kind policy.Kind, field yamldoc.Entry) (err error) {
	prog := &program{pos: field.Pos, variables: c.variables}
	entries, notMap := field.Value.Entries()
	switch {
	case kind.Form() == policy.Reasons:
		prog.denials, err = c.denials(kind, field.Value)
	case kind.Form() == policy.Questions && notMap == nil:
		prog.questions, err = c.questions(entries)
		for _, q := range prog.questions {
			p.CountNames = append(p.CountNames, q.name)
		}
	default:
		prog.value, err = c.typed(kind.String(), field.Value, expected[kind.Form().Type])
	}
	if err == nil && (prog.value != nil || prog.denials != nil || prog.questions != nil) {
		p.Rules[kind] = prog.rule(kind)
	}
	if err == nil && kind == policy.Counts {
		p.Faults = prog.questionFaults()
	}
	return err
}

func (c *compiler) questions(entries []yamldoc.Entry) (questions []question, err error) {
	if len(entries) > policy.MaxQuestions {
		return nil, entries[policy.MaxQuestions].Pos.Errorf("counts has more than %d questions", policy.MaxQuestions)
	}
	for _, entry := range entries {
		x, cause := c.typed("counts."+policy.Tidy(entry.Key, 100), entry.Value, aMap)
		questions, err = append(questions, question{entry.Key, x}), errors.Join(err, cause)
	}
	return questions, err
}

func (c *compiler) denials(kind policy.Kind, n *yamldoc.Node) (denials []denial, err error) {
	items, err := n.Items()
	if err != nil {
		return nil, n.Pos().Errorf("%s must be a list of {when, message}", kind)
	}
	var errs []error
	for _, item := range items {
		d, err := c.denial(item)
		denials, errs = append(denials, d), append(errs, err)
	}
	return denials, errors.Join(errs...)
}

func (c *compiler) denial(item *yamldoc.Node) (d denial, err error) {
	fields, err := item.Fields("when", "message", "messageExpression")
	if err != nil {
		return d, err
	}
	if when, ok := fields["when"]; ok {
		if d.when, err = c.typed("when", when.Value, aCondition); err != nil {
			return d, err
		}
	}
	message, fixed := fields["message"]
	computed, ok := fields["messageExpression"]
	switch {
	case fixed == ok:
		err = item.Pos().Errorf("an entry of deny needs either message or messageExpression")
	case fixed:
		if d.message, _ = message.Value.Text(); strings.TrimSpace(d.message) == "" {
			err = message.Pos.Errorf("message must be text, and not empty")
		}
		d.message = strings.TrimSpace(d.message)
	default:
		d.messageExpression, err = c.typed("messageExpression", computed.Value, aMessage)
	}
	return d, err
}

// rule works out the identity and the read set.
func (p *program) rule(kind policy.Kind) *policy.Rule {
	identity := fmt.Appendf(nil, "cel %s %q\n", kind, p.pos)
	roots := []*expression{p.value}
	for _, d := range p.denials {
		identity = fmt.Appendf(identity, "deny %t %q\n", d.when != nil, d.message)
		roots = append(roots, d.when, d.messageExpression)
	}
	for _, q := range p.questions {
		identity = fmt.Appendf(identity, "count %q\n", q.name)
		roots = append(roots, q.ask)
	}
	var set readSet
	reached := map[int]bool{}
	var reach func(x *expression)
	reach = func(x *expression) {
		identity = fmt.Appendf(identity, "%q %v\n", x.text, x.places)
		for _, read := range x.reads {
			set.add(read)
		}
		set.entries.Merge(x.entries)
		for _, i := range x.uses {
			identity = fmt.Appendf(identity, "uses %q\n", p.variables.list[i].pos)
			if !reached[i] {
				reached[i] = true
				reach(p.variables.list[i])
			}
		}
	}
	for _, x := range roots {
		if x != nil {
			reach(x)
			set.consume(x.result)
		}
	}
	digest := sha256.Sum256(identity)
	return &policy.Rule{Program: p, Pos: p.pos, Identity: hex.EncodeToString(digest[:]), Reads: set.leaves(), Entries: set.entries}
}
