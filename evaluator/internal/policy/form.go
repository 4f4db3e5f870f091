package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Form is a sort of result, which several kinds of rule may share.
type Form struct {
	// Type is the result's JSON type: Bool, Float for any number, List for a list or set of strings, or Map.
	Type facts.Kind
	// Show spells a verdict so that two are spelled alike only if they mean the same.
	Show func(Verdict) string

	// convert checks a result that is not nil. rule names the rule in errors.
	convert func(rule string, result any) (Verdict, error)
}

// The forms.
var (
	// Condition is true or false. False and undefined are the same.
	Condition = &Form{facts.Bool, showCondition, convertCondition}
	// Number is a number, with its fraction.
	Number = &Form{facts.Float, showNumber, convertNumber}
	// Names is a set of names. An empty set is not the same as an undefined one.
	Names = &Form{facts.List, showNames, convertNames}
	// Reasons is a set of messages for people. An empty set and an undefined one are the same.
	Reasons = &Form{facts.List, showReasons, convertReasons}
	// Questions maps names to questions about other pods.
	Questions = &Form{facts.Map, showQuestions, convertQuestions}
	// Membership names a gang, the fewest members that it needs, and where it may go.
	Membership = &Form{facts.Map, showMembership, convertMembership}
)

func convertCondition(rule string, result any) (Verdict, error) {
	holds, ok := result.(bool)
	if !ok {
		return Verdict{}, fmt.Errorf("%s is %s; return true or false", rule, Describe(result))
	}
	return Verdict{Defined: holds}, nil
}

func showCondition(v Verdict) string { return strconv.FormatBool(v.Defined) }

func convertNumber(rule string, result any) (Verdict, error) {
	switch n := result.(type) {
	case int64:
		if -MaxNumber <= n && n <= MaxNumber {
			return Verdict{Defined: true, Number: float64(n)}, nil
		}
	case float64:
		if math.Abs(n) <= MaxNumber {
			return Verdict{Defined: true, Number: n}, nil
		}
	default:
		return Verdict{}, fmt.Errorf("%s is %s; return a number", rule, Describe(result))
	}
	return Verdict{}, fmt.Errorf("%s is %v; return a number between -2^55 and 2^55", rule, result)
}

func showNumber(v Verdict) string {
	if !v.Defined {
		return "null"
	}
	return FormatNumber(v.Number)
}

// FormatNumber spells a score, cost or rank in full, without an exponent.
func FormatNumber(n float64) string {
	return strconv.FormatFloat(n+0, 'f', -1, 64) // adding 0 turns -0 into 0
}

func convertNames(rule string, result any) (Verdict, error) {
	names, err := stringsOf(rule, result)
	if err != nil {
		return Verdict{}, err
	}
	slices.Sort(names)
	return Verdict{Defined: true, Strings: slices.Compact(names)}, nil
}

func showNames(v Verdict) string {
	if !v.Defined {
		return "null"
	}
	return fmt.Sprintf("%q", v.Strings)
}

func convertReasons(rule string, result any) (Verdict, error) {
	reasons, err := stringsOf(rule, result)
	if err != nil {
		return Verdict{}, err
	}
	for i, reason := range reasons {
		reasons[i] = Tidy(reason, MaxReasonBytes)
		if strings.TrimSpace(reasons[i]) == "" {
			reasons[i] = "node(s) were refused with an empty reason"
		}
	}
	slices.Sort(reasons)
	reasons = slices.Compact(reasons)
	if len(reasons) > MaxReasons {
		reasons = slices.Clone(reasons[:MaxReasons])
	}
	return Verdict{Defined: true, Strings: reasons}, nil
}

func showReasons(v Verdict) string { return fmt.Sprintf("%q", v.Strings) }

func stringsOf(rule string, result any) ([]string, error) {
	texts, ok := asStrings(result)
	if !ok {
		return nil, fmt.Errorf("%s is %s; return a set or list of strings", rule, Describe(result))
	}
	return texts, nil
}

func convertQuestions(rule string, result any) (Verdict, error) {
	members, ok := result.(map[string]any)
	if !ok {
		return Verdict{}, fmt.Errorf("%s is %s; return a map from names to questions", rule, Describe(result))
	}
	if len(members) > MaxQuestions {
		return Verdict{}, fmt.Errorf("%s has more than %d questions", rule, MaxQuestions)
	}
	questions := map[string]facts.Question{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if members[name] == nil {
			continue
		}
		question, err := parseQuestion(members[name])
		if err != nil {
			return Verdict{}, fmt.Errorf("%s.%s: %w", rule, name, err)
		}
		questions[name] = question
	}
	return Verdict{Defined: true, Questions: questions}, nil
}

func showQuestions(v Verdict) string {
	if len(v.Questions) == 0 {
		return "{}"
	}
	text, _ := json.Marshal(v.Questions) // strings and booleans cannot fail
	return string(text)
}
