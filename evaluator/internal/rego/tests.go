package rego

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// Limits on one test.
const (
	TestTimeout     = 5 * time.Second // of CPU time
	MaxPrintedLines = 1000            // further lines are dropped
)

const testPrefix = "test_"

// TestResult is the outcome of one test rule.
type TestResult struct {
	Name   string // such as data.scheduler.taints_test.test_tolerated
	Pos    policy.Pos
	Err    error    // nil if the test passed
	Output []string // the lines that it printed
}

type test struct {
	name string
	query
}

// testName returns the head of a test rule up to the test's name, or nil.
func testName(rule *ast.Rule) ast.Ref {
	ref := rule.Head.Ref()
	for i := range ref {
		if len(rule.Head.Args) == 0 && strings.HasPrefix(headPart(ref, i), testPrefix) {
			return ref[:i+1]
		}
	}
	return nil
}

func headPart(ref ast.Ref, i int) string {
	if i == 0 {
		return ref[0].String()
	}
	return segment(ref, i)
}

// findTests notes a module's tests. Like opa test it renames those that repeat
// a name, since otherwise one that passes would hide one that fails.
func (b *Bundle) findTests(module *ast.Module) {
	for _, rule := range module.Rules {
		head := testName(rule)
		if head == nil {
			continue
		}
		last := len(head) - 1
		base, path := headPart(head, last), module.Package.Path.Extend(head)
		for n := 1; slices.ContainsFunc(b.tests, func(t test) bool { return t.name == path.String() }); n++ {
			name := fmt.Sprintf("%s#%02d", base, n)
			path[len(path)-1] = ast.StringTerm(name)
			for branch := rule; branch != nil; branch = branch.Else {
				ref := branch.Head.Ref().Copy()
				if ref[last] = ast.StringTerm(name); last == 0 {
					ref[0], branch.Head.Name = ast.VarTerm(name), ast.Var(name)
				}
				branch.Head.SetRef(ref)
			}
		}
		b.tests = append(b.tests, test{path.String(), newQuery(path, posOf(rule.Location))})
	}
}

// markTestCases makes a rule such as test_x[name] record each case as soon as it
// has a name, because a case that fails is merely missing from the result.
func markTestCases(c *ast.Compiler) {
	for _, module := range c.Modules {
		for _, rule := range module.Rules {
			head := testName(rule)
			if head == nil || len(head) == len(rule.Head.Ref()) {
				continue
			}
			name := ast.ArrayTerm(rule.Head.Ref()[len(head):].Copy()...)
			body := hoistCaseName(c, rule.Body, name.Vars())
			n := 0
			for n < len(body) && len(name.Vars().Diff(boundBy(c, body[:n]))) > 0 {
				n++
			}
			rule.Body = ast.NewBody(slices.Insert(body, n, privateCall(recordCase, rule.Location, name))...)
		}
	}
}

func boundBy(c *ast.Compiler, body ast.Body) ast.VarSet {
	return ast.OutputVarsFromBody(c, body, ast.ReservedVars.Copy())
}

// hoistCaseName moves up the expressions that the compiler took out of the head,
// as in test_x[case.name], which it puts after the assertions.
func hoistCaseName(c *ast.Compiler, body ast.Body, wanted ast.VarSet) ast.Body {
	body, wanted = slices.Clone(body), wanted.Copy()
	var moved []*ast.Expr
	for i := len(body) - 1; i > 0; i-- {
		expr := body[i]
		gives := boundBy(c, body).Diff(boundBy(c, body[:i]))
		if len(gives.Intersect(wanted)) == 0 || !expr.IsCall() || expr.Location.Compare(body[0].Location) >= 0 {
			break
		}
		wanted.Update(expr.Vars(ast.VarVisitorParams{SkipRefCallHead: true}))
		body, moved = body[:i], append(moved, expr)
	}
	first := 0
	for _, expr := range slices.Backward(moved) {
		for first < len(body) && len(boundBy(c, append(body[:first:first], expr)).Diff(boundBy(c, body[:first]))) == 0 {
			first++
		}
		body = slices.Insert(body, first, expr)
		first++
	}
	return body
}

type casesKey struct{}

func builtinRecordCase(call topdown.BuiltinContext, operands []*ast.Term, yield func(*ast.Term) error) error {
	if cases, ok := call.Context.Value(casesKey{}).(ast.Set); ok {
		cases.Add(operands[0])
	}
	return yield(nil)
}

// Test runs the source's test_ rules in order, as opa test does, except that an
// error in a built-in fails the test. data may be nil.
//
// OPA's tester package is not used. Tests run inside the scheduler whenever a source is edited, and
// that package evaluates them in goroutines of its own, where a panic in OPA would end the process.
func (b *Bundle) Test(ctx context.Context, data *policy.Data) (results []TestResult) {
	b.TestEach(ctx, data, func(string) bool { return true }, func(result TestResult) { results = append(results, result) })
	return results
}

// TestEach is Test for the tests whose names pick accepts. It reports each as it ends.
func (b *Bundle) TestEach(ctx context.Context, data *policy.Data, pick func(name string) bool, report func(TestResult)) {
	for _, t := range b.tests {
		if !pick(t.name) {
			continue
		}
		result := TestResult{Name: t.name, Pos: t.pos}
		result.Err = t.check(ctx, evaluation{compiler: b.fast, data: storeOf(data), print: func(line string) {
			if len(result.Output) < MaxPrintedLines {
				result.Output = append(result.Output, policy.Tidy(line, maxMessageBytes))
			}
		}})
		if result.Err == nil && policy.WantsAgreement(ctx) {
			result.Err = b.checkAgreement(ctx, t, data)
		}
		report(result)
	}
}

func (t test) check(parent context.Context, e evaluation) (err error) {
	defer t.recoverInto(&err)
	cases := ast.NewSet()
	ctx := cputime.Limit(context.WithValue(parent, casesKey{}, cases), TestTimeout)
	defer ctx.Stop()
	value, err := t.run(ctx, e)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && parent.Err() == nil:
		return t.pos.Errorf("%s took longer than %v", t.name, TestTimeout)
	case err != nil:
		return err
	}
	var failed []string
	for _, name := range cases.Slice() {
		outcome := ast.NewTerm(value)
		name.Value.(*ast.Array).Foreach(func(key *ast.Term) {
			if outcome != nil && outcome.Value != nil {
				outcome = outcome.Get(key)
			}
		})
		if outcome == nil || !passed(outcome.Value) {
			failed = append(failed, name.String())
		}
	}
	if len(failed) > 0 {
		return t.pos.Errorf("%s failed for %s", t.name, policy.Tidy(strings.Join(failed, ", "), maxMessageBytes))
	}
	if !passed(value) {
		return t.pos.Errorf("%s failed", t.name)
	}
	return nil
}

// passed accepts true, and a map of cases that all passed.
func passed(value ast.Value) bool {
	if cases, ok := value.(ast.Object); ok {
		return !cases.Until(func(_, outcome *ast.Term) bool { return !passed(outcome.Value) })
	}
	return value == ast.Boolean(true)
}
