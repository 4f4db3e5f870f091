package rego

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/internal/cputime"
)

// Limits on source text. OPA's time grows much faster than any of these.
const (
	MaxNesting   = 100  // of brackets
	MaxLoopDepth = 8    // comprehensions and every, inside one another
	MaxRuleCalls = 2000 // expressions, calls and operators in one rule
)

// bracketOrText matches a bracket, or a string or comment, which may hide one.
var bracketOrText = regexp.MustCompile("[][(){}]|#.*|`[^`]*`|" + `"(?:[^"\\\n]|\\.)*"`)

func checkNesting(file policy.File) error {
	depth := 0
	for at := 0; ; {
		match := bracketOrText.FindIndex(file.Text[at:])
		if match == nil {
			return nil
		}
		switch file.Text[at+match[0]] {
		case '[', '(', '{':
			depth++
		case ']', ')', '}':
			depth = max(depth-1, 0)
		}
		if depth > MaxNesting {
			pos := startOf(file.Name)
			for _, r := range string(file.Text[:at+match[0]]) {
				if pos.Column++; r == '\n' {
					pos.Line, pos.Column = pos.Line+1, 1
				}
			}
			return pos.Errorf("brackets are nested more than %d deep", MaxNesting)
		}
		at += match[1]
	}
}

func checkRuleLengths(module *ast.Module) error {
	for _, rule := range module.Rules {
		calls := 0
		ast.NewGenericVisitor(func(node any) bool {
			switch node.(type) {
			case *ast.Expr, ast.Call:
				calls++
			}
			return calls > MaxRuleCalls
		}).Walk(rule)
		if calls > MaxRuleCalls {
			return posOf(rule.Location).Errorf("the rule has more than %d expressions and calls; split it, or move values to a data file", MaxRuleCalls)
		}
		if nestsLoops(rule, MaxLoopDepth) {
			return posOf(rule.Location).Errorf("comprehensions and every are nested more than %d deep; move inner ones to functions", MaxLoopDepth)
		}
	}
	return nil
}

// nestsLoops reports whether more than most loops lie inside one another below root.
func nestsLoops(root any, most int) (deeper bool) {
	ast.NewGenericVisitor(func(node any) bool {
		switch node.(type) {
		case *ast.ArrayComprehension, *ast.SetComprehension, *ast.ObjectComprehension, *ast.Every:
			if node != root {
				deeper = deeper || most == 0 || nestsLoops(node, most-1)
				return true
			}
		}
		return deeper
	}).Walk(root)
	return deeper
}

// overdue holds the digests of sources whose compilation was abandoned and has not yet stopped.
var overdue sync.Map

// compileWithin stops waiting at the limit. OPA cannot be interrupted, so the
// work goes on until its current stage ends; the same files are refused meanwhile.
func compileWithin(limit time.Duration, files, libraries []policy.File) (*Bundle, error) {
	hash := sha256.New()
	for _, file := range files {
		hash.Write(fmt.Appendf(nil, "%q%x", file.Name, sha256.Sum256(file.Text)))
	}
	digest := string(hash.Sum(nil))
	tooSlow := startOf(files[0].Name).Errorf("this file and the Rego files beside it took more than %v to compile; simplify them, or move values to a data file", limit)
	if _, running := overdue.Load(digest); running {
		return nil, tooSlow
	}
	var (
		bundle  *Bundle
		err     error
		started = make(chan context.Context)
		done    = make(chan struct{})
	)
	go func() {
		defer close(done)
		budget := cputime.Limit(context.Background(), limit)
		defer budget.Stop()
		started <- budget
		bundle, err = compileFiles(budget, files, libraries)
	}()
	budget := <-started
	<-budget.Done() // at the limit, or at the end of the work
	if errors.Is(budget.Err(), context.DeadlineExceeded) {
		overdue.Store(digest, true)
		go func() { <-done; overdue.Delete(digest) }()
		return nil, tooSlow
	}
	<-done
	return bundle, err
}

// stopWith makes the compiler give up between its costly stages once ctx has ended.
func stopWith(ctx context.Context, c *ast.Compiler) {
	for _, id := range []ast.StageID{
		ast.StageResolveRefs, ast.StageRewriteLocalVars, ast.StageSetGraph,
		ast.StageCheckSafetyRuleBodies, ast.StageCheckTypes,
	} {
		addStage(c, id, "Deadline", func(*ast.Compiler) error { return ctx.Err() })
	}
}

// refusal is the panic that ends a compilation. OPA goes on after a stage's error.
type refusal struct{ error }

func addStage(c *ast.Compiler, after ast.StageID, name string, run func(*ast.Compiler) error) {
	c.WithStageAfterID(after, ast.CompilerStageDefinition{Name: name + string(after), MetricName: name, Stage: func(c *ast.Compiler) *ast.Error {
		if err := run(c); err != nil {
			panic(refusal{err})
		}
		return nil
	}})
}

// runStages returns the error of a stage added by addStage. OPA's own are in c.Errors.
func runStages(c *ast.Compiler, modules map[string]*ast.Module) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	c.Compile(modules)
	return nil
}
