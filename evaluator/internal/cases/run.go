package cases

import (
	"context"
	"errors"
	"maps"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Run returns nil if p gives what the case expects, and otherwise a
// *policy.Error for each difference. data may be nil.
func (c Case) Run(ctx context.Context, p *policy.Policy, data *policy.Data) error {
	call := c.call(p, data)
	var errs []error
	failed := false
	// check compares one rule's result with the case.
	check := func(kind policy.Kind, got policy.Verdict, err error) {
		want, show := c.verdicts[kind], kind.Form().Show
		switch {
		case errors.As(err, new(disagreement)):
			errs = append(errs, err)
		case err != nil && want == nil && c.failure != "" && strings.Contains(err.Error(), c.failure):
			failed = true
		case err != nil:
			errs = append(errs, c.Pos.Errorf("%s failed: %v", kind, err))
		case want != nil && !matches(kind, got, want.verdict):
			errs = append(errs, want.pos.Errorf("%s is %s, expected %s", kind, show(got), show(want.verdict)))
		}
	}
	applies, err := policy.Verdict{Defined: true}, error(nil)
	if rule := p.Rules[policy.Applies]; rule != nil {
		applies, err = evaluate(ctx, policy.Applies, rule, call)
	}
	outside := c.outside(p)
	check(policy.Applies, policy.Verdict{Defined: applies.Defined && !outside}, err)
	for kind := range policy.Kinds {
		want, rule := c.verdicts[kind], p.Rules[kind]
		goesByVictim := kind == policy.DenyEviction || kind == policy.EvictionCost // a case has no labels for its namespace
		switch {
		case kind == policy.Applies, want == nil && c.failure == "":
		case want != nil && rule == nil:
			errs = append(errs, want.pos.Errorf("policy %s has no %s rule", p.Name, kind))
		case rule == nil || !applies.Defined || outside && !goesByVictim:
			check(kind, policy.Verdict{}, nil)
		default:
			got, err := evaluate(ctx, kind, rule, call)
			check(kind, got, err)
		}
	}
	if c.failure != "" && !failed {
		errs = append(errs, c.Pos.Errorf("no rule failed with %q", c.failure))
	}
	return errors.Join(errs...)
}

// outside reports whether the case gives a namespace that the policy's own namespace_selector leaves out.
func (c Case) outside(p *policy.Policy) bool {
	namespace := c.input.PodNamespace
	return namespace != nil && !policy.Namespaces(p.Settings.NamespaceSelector).Matches(labels.Set(namespace.Labels))
}

// matches compares a number to as many decimals as the case gives, so that 33 and 33.3 both match 100/3.
func matches(kind policy.Kind, got, want policy.Verdict) bool {
	gotText, wantText := kind.Form().Show(got), kind.Form().Show(want)
	if kind.Form() != policy.Number || !got.Defined || !want.Defined {
		return gotText == wantText
	}
	_, decimals, hasFraction := strings.Cut(wantText, ".")
	if !hasFraction {
		return math.Trunc(got.Number) == want.Number
	}
	return strings.HasPrefix(gotText, wantText) || strconv.FormatFloat(got.Number, 'f', len(decimals), 64) == wantText
}

func (c Case) call(p *policy.Policy, data *policy.Data) policy.Call {
	input := c.input
	input.Params = p.Settings.Merge(policy.Settings{Params: c.params}).Params
	for name, given := range c.params { // as in settings, no is false for a boolean
		input.Params[name], _ = policy.Conform(name, given, p.Settings.Params[name])
	}
	if input.Pod == nil {
		input.Pod = &corev1.Pod{}
	}
	if input.Node == nil {
		input.Node = &corev1.Node{}
	}
	if input.Victim == nil {
		input.Victim = &facts.Neighbor{}
	}
	if input.PodNamespace == nil {
		input.PodNamespace = &corev1.Namespace{}
	}
	if data == nil || c.data != nil {
		root := map[string]any{}
		if data != nil {
			maps.Copy(root, data.Root)
		}
		maps.Copy(root, c.data)
		data = &policy.Data{Root: root}
	}
	return policy.Call{Input: &input, Data: data, Plain: true, Print: c.Print}
}

// evaluate gives the interpreter's verdict. If ctx asks for it, compiled code must give the same.
func evaluate(ctx context.Context, kind policy.Kind, rule *policy.Rule, call policy.Call) (policy.Verdict, error) {
	verdict, err := verdictOf(ctx, kind, rule, call)
	if !policy.WantsAgreement(ctx) {
		return verdict, err
	}
	call.Plain, call.Print = false, nil
	compiled, compiledErr := verdictOf(ctx, kind, rule, call)
	got, want := kind.Form().Show(compiled), kind.Form().Show(verdict)
	switch {
	case ctx.Err() != nil, err != nil && compiledErr != nil:
	case compiledErr != nil:
		return verdict, disagreement{policy.Disagreement(rule.Pos, "the error "+compiledErr.Error(), want, nil)}
	case err != nil || got != want:
		return verdict, disagreement{policy.Disagreement(rule.Pos, got, want, err)}
	}
	return verdict, err
}

// disagreement is an error that no case can expect.
type disagreement struct{ error }

func verdictOf(ctx context.Context, kind policy.Kind, rule *policy.Rule, call policy.Call) (policy.Verdict, error) {
	result, err := rule.Program.Eval(ctx, &call)
	if err != nil {
		return policy.Verdict{}, err
	}
	return kind.Convert(result)
}
