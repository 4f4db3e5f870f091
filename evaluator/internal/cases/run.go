package cases

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Run returns nil if p gives what the case expects, and otherwise a
// *policy.Error for each difference. data may be nil.
func (c Case) Run(ctx context.Context, p *policy.Policy, data *policy.Data) error {
	call := c.call(p, data)
	var errs []error
	skipped, failed := false, false
	for kind := range policy.Kinds {
		want, rule := c.verdicts[kind], p.Rules[kind]
		if want != nil && rule == nil && kind != policy.Applies {
			errs = append(errs, want.pos.Errorf("policy %s has no %s rule", p.Name, kind))
			continue
		}
		if want == nil && c.failure == "" && kind != policy.Applies {
			continue
		}
		got, err := policy.Verdict{Defined: kind == policy.Applies}, error(nil)
		if rule != nil && !skipped {
			got, err = evaluate(ctx, kind, rule, call)
		}
		skipped = skipped || kind == policy.Applies && !got.Defined
		switch {
		case err != nil && want == nil && c.failure != "" && strings.Contains(err.Error(), c.failure):
			failed = true
		case err != nil:
			errs = append(errs, c.Pos.Errorf("%s failed: %v", kind, err))
		case want != nil && show(kind, got) != show(kind, want.verdict):
			errs = append(errs, want.pos.Errorf("%s is %s, expected %s", kind, show(kind, got), show(kind, want.verdict)))
		}
	}
	if c.failure != "" && !failed {
		errs = append(errs, c.Pos.Errorf("no rule failed with %q", c.failure))
	}
	return errors.Join(errs...)
}

func (c Case) call(p *policy.Policy, data *policy.Data) policy.Call {
	input := c.input
	input.Params = p.Settings.Merge(policy.Settings{Params: c.params}).Params
	if input.Pod == nil {
		input.Pod = &corev1.Pod{}
	}
	if input.Node == nil {
		input.Node = &corev1.Node{}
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

func evaluate(ctx context.Context, kind policy.Kind, rule *policy.Rule, call policy.Call) (policy.Verdict, error) {
	result, err := rule.Program.Eval(ctx, &call)
	if err != nil {
		return policy.Verdict{}, err
	}
	return kind.Convert(result)
}

// show spells a verdict so that two are spelled alike only if they mean the same.
func show(kind policy.Kind, v policy.Verdict) string {
	switch {
	case kind == policy.Applies:
		return strconv.FormatBool(v.Defined)
	case kind == policy.Deny, kind == policy.NodeNames && v.Defined:
		return fmt.Sprintf("%q", v.Strings)
	case kind == policy.Counts && len(v.Questions) == 0:
		return "{}"
	case kind == policy.Counts:
		text, _ := json.Marshal(v.Questions) // strings and booleans cannot fail
		return string(text)
	case !v.Defined:
		return "null"
	case kind == policy.Gang:
		return fmt.Sprintf("{name: %q, min: %d}", v.Name, v.Number)
	}
	return strconv.FormatInt(v.Number, 10)
}
