package cel

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	celgo "github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/yamldoc"
)

const (
	maxMessageBytes = 500
	maxIssues       = 5 // reported for one expression
)

// expression is one compiled CEL expression. It is read-only once compiled.
type expression struct {
	text    string
	pos     policy.Pos
	places  []yamldoc.Place // of each rune of text
	info    *ast.SourceInfo
	checked *ast.AST // without hooks
	program celgo.Program
	// columnProgram is planned when first needed.
	columnProgram func() (celgo.Program, error)
	podKeyProgram func() (celgo.Program, error) // so is this, for a variable
	hooked        map[int64]int64               // from a hook's ID to that of the node it wraps
	findings
	split split
}

// site is a node of an expression. ID 0 is the expression as a whole.
type site struct {
	x  *expression
	id int64
}

func (x *expression) site(id int64) site { return site{x, id} }

func (s site) pos() policy.Pos {
	for s.x.hooked[s.id] != 0 {
		s.id = s.x.hooked[s.id]
	}
	if span, ok := s.x.info.GetOffsetRange(s.id); ok {
		return s.x.posAt(span.Start)
	}
	return s.x.pos
}

func (x *expression) posAt(offset int32) policy.Pos {
	place := x.places[min(max(int(offset), 0), len(x.places)-1)]
	return policy.Pos{File: x.pos.File, Line: int(place.Line), Column: int(place.Column)}
}

func (x *expression) resultType() *types.Type { return x.checked.GetType(x.checked.Expr().ID()) }

// expression compiles the scalar n, which errors call what.
func (c *compiler) expression(what string, n *yamldoc.Node) (*expression, error) {
	text, ok := n.Text()
	switch {
	case c.budget.Err() != nil:
		return nil, errOverdue
	case !ok:
		return nil, n.Pos().Errorf("%s must be an expression; quote one that starts with [ or {, or holds \": \"", what)
	case strings.TrimSpace(text) == "":
		return nil, n.Pos().Errorf("%s is empty; write an expression", what)
	case len(text) > MaxExpressionBytes:
		return nil, n.Pos().Errorf("%s is longer than %d bytes; split it into variables", what, MaxExpressionBytes)
	}
	places, err := c.locator.Places(n)
	if err != nil {
		return nil, err
	}
	x := &expression{text: text, pos: n.Pos(), places: places, hooked: map[int64]int64{}}
	x.pos = x.posAt(0)
	if err := c.check(x); err != nil {
		return nil, err
	}
	x.findings = analyze(x, c.variables)
	x.split = splitExpression(x.checked, c.variables)
	shared := c.language
	x.columnProgram = sync.OnceValues(func() (celgo.Program, error) { return shared.plan(x, true) })
	x.podKeyProgram = sync.OnceValues(func() (celgo.Program, error) { return shared.planPodKey(x) })
	if x.program, err = c.plan(x, false); err != nil {
		return nil, x.pos.Errorf("%s", policy.Tidy(err.Error(), maxMessageBytes))
	}
	return x, nil
}

func (c *compiler) check(x *expression) error {
	source := common.NewTextSource(x.text)
	parsed, issues := c.scope.ParseSource(source)
	if len(issues.Errors()) > 0 { // later syntax errors mostly follow from the first
		return c.explain(x, source, nil, issues.Errors()[:1])
	}
	tree := parsed.NativeRep()
	x.info = tree.SourceInfo()
	if err := x.checkSize(tree); err != nil {
		return err
	}
	loosenTypes(tree)
	checked, issues := c.scope.Check(parsed)
	if len(issues.Errors()) > 0 {
		return c.explain(x, source, tree, issues.Errors())
	}
	x.checked = checked.NativeRep()
	return x.refuseUnrunnable()
}

// checkSize keeps the checker quick: its time grows with the square of the
// number of nodes, and with the cube of a type's depth.
func (x *expression) checkSize(tree *ast.AST) error {
	var nodes, containers int
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		nodes++
		if e.Kind() == ast.ListKind || e.Kind() == ast.MapKind || e.AsIdent() == "optional" {
			containers++
		}
	}))
	if nodes > MaxNodes || containers > MaxContainers {
		return x.pos.Errorf("the expression has more than %d terms or %d lists and maps; move parts to variables or params", MaxNodes, MaxContainers)
	}
	return nil
}

// loosenTypes wraps two kinds of node in dyn(). A null branch, so that
// "c ? 5 : null" passes the checker. And a computed key of a map literal, since
// each {x: x} would double the size of a type, and so the time to check it.
func loosenTypes(tree *ast.AST) {
	factory, id := ast.NewExprFactory(), ast.MaxID(tree)
	loosen := func(e ast.Expr) {
		id++
		inner := factory.NewUnspecifiedExpr(id)
		inner.SetKindCase(e)
		if span, ok := tree.SourceInfo().GetOffsetRange(e.ID()); ok {
			tree.SourceInfo().SetOffsetRange(id, span)
		}
		e.SetKindCase(factory.NewCall(0, "dyn", inner))
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		for _, entry := range e.AsMap().Entries() {
			if key := entry.AsMapEntry().Key(); key.Kind() != ast.LiteralKind {
				loosen(key)
			}
		}
		for _, arg := range e.AsCall().Args() {
			if _, null := arg.AsLiteral().(types.Null); null && e.AsCall().FunctionName() == operators.Conditional {
				loosen(arg)
			}
		}
	}))
}

// refuseUnrunnable reports what passes the checker and yet can only fail.
func (x *expression) refuseUnrunnable() (err error) {
	ast.PostOrderVisit(x.checked.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.StructKind {
			err = cmp.Or(err, x.site(e.ID()).pos().Errorf("objects cannot be built; write a map"))
		}
		if !isSearch(e.AsCall().FunctionName()) {
			return
		}
		arg := operands(e.AsCall())[1]
		if pattern := textOf(arg.AsLiteral()); len(pattern) > maxPatternBytes {
			err = cmp.Or(err, x.site(arg.ID()).pos().Errorf("the pattern is longer than %d bytes", maxPatternBytes))
		} else if _, cause := regexp.Compile(pattern); cause != nil {
			err = cmp.Or(err, x.site(arg.ID()).pos().Errorf("%s", policy.Tidy(cause.Error(), maxMessageBytes)))
		}
	}))
	return err
}

func (c *compiler) explain(x *expression, source common.Source, tree *ast.AST, issues []*celgo.Error) error {
	var errs []error
	for _, issue := range issues[:min(len(issues), maxIssues)] {
		pos := x.pos
		if offset, ok := source.LocationOffset(issue.Location); ok {
			pos = x.posAt(offset)
		}
		message := strings.TrimSuffix(issue.Message, " (in container '')")
		if tree != nil {
			message = c.withHint(message, tree, issue.ExprID)
		}
		errs = append(errs, pos.Errorf("%s", policy.Tidy(message, maxMessageBytes)))
	}
	return errors.Join(errs...)
}

// withHint adds to the checker's message about the node id what the author may have meant.
func (c *compiler) withHint(message string, tree *ast.AST, id int64) string {
	undeclared := strings.HasPrefix(message, "undeclared reference")
	hinted := message
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		operand, field := e.AsSelect().Operand(), e.AsSelect().FieldName()
		switch {
		case undeclared && e.ID() == id && e.AsIdent() == "input":
			hinted = message + "; in CEL, write pod, not input.pod"
		case undeclared && e.ID() == id && e.Kind() == ast.IdentKind:
			hinted = message + policy.Suggest(e.AsIdent(), append(fieldNames(facts.Schema), dataName, "variables"))
			if _, ok := c.variables.index[variablePrefix+e.AsIdent()]; ok {
				hinted = fmt.Sprintf("%s; did you mean %s%s?", message, variablePrefix, e.AsIdent())
			}
		case e.Kind() != ast.SelectKind:
		case undeclared && operand.ID() == id && operand.AsIdent() == "variables":
			hinted = c.unknownVariable(field)
		case e.ID() == id && strings.HasPrefix(message, "undefined field"):
			if t := staticType(operand); t != nil {
				hinted = message + policy.Suggest(field, fieldNames(t))
			}
		}
	}))
	return hinted
}

func (c *compiler) unknownVariable(name string) string {
	if _, ok := c.variables.index[variablePrefix+name]; ok {
		return fmt.Sprintf("variable %q is always set; read it as %s%s", name, variablePrefix, name)
	}
	var names []string
	for _, known := range slices.Sorted(maps.Keys(c.variables.index)) {
		names = append(names, strings.TrimPrefix(known, variablePrefix))
	}
	return fmt.Sprintf("unknown variable %q%s", name, cmp.Or(policy.Suggest(name, names), "; declare it under variables, before its first use"))
}

// staticType follows a chain of fields from the input. It is nil for anything else.
func staticType(e ast.Expr) *facts.Type {
	owner, name := facts.Schema, e.AsIdent()
	if e.Kind() == ast.SelectKind {
		owner, name = staticType(e.AsSelect().Operand()), e.AsSelect().FieldName()
	}
	return memberType(owner, name)
}
