package policy

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Limits on what a rule may return.
const (
	MaxReasonBytes = 256     // a longer reason is cut
	MaxReasons     = 32      // for one node; further ones are dropped
	MaxQuestions   = 64      // in one counts rule
	MaxNumber      = 1 << 55 // of a score or rank, so that scaling by 100 cannot overflow
)

// Verdict is the checked result of a rule, the same for both languages.
type Verdict struct {
	// Defined is false for an undefined or null result, and for a false applies.
	Defined   bool
	Strings   []string                  // node_names and deny: sorted, without repeats
	Number    int64                     // score and queue_rank; the minimum of a gang
	Name      string                    // of a gang
	Questions map[string]facts.Question // counts
}

// Convert checks what Program.Eval returned for a rule of this kind.
func (k Kind) Convert(result any) (v Verdict, err error) {
	if result == nil {
		return v, nil
	}
	v.Defined = true
	switch k {
	case Applies:
		var ok bool
		if v.Defined, ok = result.(bool); !ok {
			err = fmt.Errorf("applies is %s; return true or false", Describe(result))
		}
	case NodeNames, Deny:
		v.Strings, err = k.convertStrings(result)
	case Counts:
		v.Questions, err = convertQuestions(result)
	case Gang:
		v.Name, v.Number, err = convertGang(result)
	default:
		v.Number, err = convertNumber(k.String(), result)
	}
	return v, err
}

func (k Kind) convertStrings(result any) ([]string, error) {
	texts, ok := asStrings(result)
	if !ok {
		return nil, fmt.Errorf("%s is %s; return a set or list of strings", k, Describe(result))
	}
	if k == Deny {
		for i, text := range texts {
			if texts[i] = Tidy(text, MaxReasonBytes); strings.TrimSpace(texts[i]) == "" {
				texts[i] = "node(s) were refused with an empty reason"
			}
		}
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	if k == Deny && len(texts) > MaxReasons {
		texts = slices.Clone(texts[:MaxReasons])
	}
	return texts, nil
}

// asStrings returns a fresh copy of a list that holds only strings.
func asStrings(value any) ([]string, bool) {
	if texts, ok := value.([]string); ok {
		return slices.Clone(texts), true
	}
	items, ok := value.([]any)
	texts := make([]string, len(items))
	for i := 0; ok && i < len(items); i++ {
		texts[i], ok = items[i].(string)
	}
	return texts, ok
}

func convertNumber(what string, result any) (int64, error) {
	switch n := result.(type) {
	case int64:
		if -MaxNumber <= n && n <= MaxNumber {
			return n, nil
		}
	case float64:
		if math.Abs(n) <= MaxNumber {
			return int64(n), nil
		}
	default:
		return 0, fmt.Errorf("%s is %s; return a number", what, Describe(result))
	}
	return 0, fmt.Errorf("%s is %v; return a number between -2^55 and 2^55", what, result)
}

func convertGang(result any) (string, int64, error) {
	members, _ := result.(map[string]any)
	name, _ := members["name"].(string)
	if name == "" || len(members) != 2 || members["min"] == nil {
		return "", 0, fmt.Errorf(`gang is %s; return {"name": string, "min": number}`, Describe(result))
	}
	least, err := convertNumber("gang.min", members["min"])
	if err == nil && least < 1 {
		err = fmt.Errorf("gang.min is %d; return at least 1", least)
	}
	return Tidy(name, MaxReasonBytes), least, err
}

func convertQuestions(result any) (map[string]facts.Question, error) {
	members, ok := result.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("counts is %s; return a map from names to questions", Describe(result))
	}
	if len(members) > MaxQuestions {
		return nil, fmt.Errorf("counts has more than %d questions", MaxQuestions)
	}
	questions := map[string]facts.Question{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if members[name] == nil {
			continue
		}
		question, err := parseQuestion(members[name])
		if err != nil {
			return nil, fmt.Errorf("counts.%s: %w", name, err)
		}
		questions[name] = question
	}
	return questions, nil
}

// Tidy makes text from a policy safe to show: one line of valid UTF-8, of at most limit bytes.
func Tidy(text string, limit int) string {
	if len(text) > limit {
		cut := limit - len("...")
		for cut > 0 && !utf8.RuneStart(text[cut]) {
			cut--
		}
		text = text[:cut] + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == utf8.RuneError || unicode.Is(unicode.Bidi_Control, r) {
			return ' '
		}
		return r
	}, text)
}

// Describe names a value in an error.
func Describe(value any) string {
	switch v := value.(type) {
	case nil:
		return "null"
	case string:
		return fmt.Sprintf("the string %q", Tidy(v, 40))
	case []any:
		if i := slices.IndexFunc(v, func(item any) bool { _, ok := item.(string); return !ok }); i >= 0 {
			return "a list that holds " + Describe(v[i])
		}
		return "a list"
	case []string:
		return "a list"
	case map[string]any:
		return "a map"
	}
	return fmt.Sprint(value)
}
