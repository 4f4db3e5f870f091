package lint

import (
	"regexp"
	"slices"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// Misordered finds where a policy orders a string against a number. Rego puts every number before every string,
// so such a test gives the same answer whatever the values are.
func Misordered(p *policy.Policy, params, data map[string]any) (faults []*policy.Error) {
	for _, ordering := range p.Orderings {
		text, number := ordering.Left, ordering.Right
		if kindOf(text, params, data) != facts.String {
			text, number = number, text
		}
		if kindOf(text, params, data) != facts.String || kindOf(number, params, data) != facts.Float {
			continue
		}
		name := "one side"
		switch {
		case text.Data:
			name = dataPath(text.Path)
		case text.Path != nil:
			name = "input." + text.Path.String()
		}
		faults = append(faults, ordering.Pos.Findingf("%s is a string and is ordered against a number, which gives the "+
			"same answer for any values; convert it with to_number, or with units.parse if it is a quantity", name))
	}
	return faults
}

// kindOf returns Float if all values of an operand are numbers. It returns String if all are strings, or if one is a
// number in quotes. Other strings among numbers may be ones that the rule never picks.
func kindOf(operand policy.Operand, params, data map[string]any) facts.Kind {
	if operand.Kind != facts.Any {
		return operand.Kind
	}
	root := map[string]any{"params": params}
	if operand.Data {
		root = data
	}
	var kinds []facts.Kind
	for _, value := range valuesAt(root, operand.Path) {
		if text, isText := value.(string); isText && numeral.MatchString(text) {
			return facts.String
		}
		kind := facts.Free(value).Kind()
		if kind == facts.Int {
			kind = facts.Float
		}
		kinds = append(kinds, kind)
	}
	if kinds = slices.Compact(kinds); len(kinds) != 1 {
		return facts.Any
	}
	return kinds[0]
}

var numeral = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?$`)
