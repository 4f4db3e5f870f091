// Package decision writes and reads the annotation that tells why a pod went to its node.
package decision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// MaxBytes bounds the annotation's value.
const MaxBytes = 1024

// Record is the annotation's value.
type Record struct {
	Feasible int `json:"feasible"`
	Candidate
	RunnerUp *Candidate `json:"runnerUp,omitempty"`
	// Unscored says why no score was run; see evaluator.Choice.
	Unscored string `json:"unscored,omitempty"`
	// Omitted counts the policies for which Scores had no room. The totals include them.
	Omitted int `json:"omitted,omitempty"`
}

// Candidate is a node with its weighted scores, by policy.
type Candidate struct {
	Node   string           `json:"node"`
	Total  int64            `json:"total"`
	Scores map[string]int64 `json:"scores"`
}

// Encode returns at most MaxBytes of JSON, given node names that an API server accepts.
// If not all scores fit, it keeps those that tell the two nodes apart the most.
func Encode(node string, choice *evaluator.Choice) string {
	whole := encode(node, choice, choice.Scores)
	if len(whole) <= MaxBytes {
		return whole
	}
	gap := func(s evaluator.ChoiceScore) int64 { return max(s.Winner-s.RunnerUp, s.RunnerUp-s.Winner) }
	byInterest := slices.SortedStableFunc(slices.Values(choice.Scores), func(a, b evaluator.ChoiceScore) int {
		return cmp.Or(cmp.Compare(gap(b), gap(a)), cmp.Compare(b.Winner, a.Winner))
	})
	room := MaxBytes - len(encode(node, choice, nil))
	var kept []evaluator.ChoiceScore
	for _, score := range byInterest {
		name := appendString(nil, score.Policy)
		needed := len(fmt.Sprintf("%s:%d,%[1]s:%[3]d,", name, score.Winner, score.RunnerUp))
		if needed <= room {
			room -= needed
			kept = append(kept, score)
		}
	}
	return encode(node, choice, kept)
}

// encode writes a Record. It runs in the loop for every pod, where encoding/json would take several times as long.
func encode(node string, choice *evaluator.Choice, scores []evaluator.ChoiceScore) string {
	text := append(make([]byte, 0, MaxBytes), `{"feasible":`...)
	text = append(strconv.AppendInt(text, int64(choice.Feasible), 10), ',')
	text = appendCandidate(text, node, choice.Total, scores, func(s evaluator.ChoiceScore) int64 { return s.Winner })
	if choice.RunnerUp != "" {
		text = append(text, `,"runnerUp":{`...)
		text = appendCandidate(text, choice.RunnerUp, choice.RunnerUpTotal, scores, func(s evaluator.ChoiceScore) int64 { return s.RunnerUp })
		text = append(text, '}')
	}
	if choice.Unscored != "" {
		text = appendString(append(text, `,"unscored":`...), choice.Unscored)
	}
	if omitted := len(choice.Scores) - len(scores); omitted > 0 {
		text = strconv.AppendInt(append(text, `,"omitted":`...), int64(omitted), 10)
	}
	return string(append(text, '}'))
}

// appendCandidate writes the fields of a Candidate.
func appendCandidate(text []byte, node string, total int64, scores []evaluator.ChoiceScore, own func(evaluator.ChoiceScore) int64) []byte {
	text = appendString(append(text, `"node":`...), node)
	text = strconv.AppendInt(append(text, `,"total":`...), total, 10)
	text = append(text, `,"scores":{`...)
	for i, score := range scores {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(appendString(text, score.Policy), ':')
		text = strconv.AppendInt(text, own(score), 10)
	}
	return append(text, '}')
}

func appendString(text []byte, value string) []byte {
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(value) // a string always encodes
		return append(text, quoted...)
	}
	text = append(text, '"')
	text = append(text, value...)
	return append(text, '"')
}

// Parse reads an annotation's value. Whoever can edit the pod can change it, so its texts are not to be trusted.
func Parse(text string) (*Record, error) {
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it has %d bytes, and the scheduler writes at most %d", len(text), MaxBytes)
	}
	var record Record
	if err := json.Unmarshal([]byte(text), &record); err != nil {
		return nil, err
	}
	if record.Feasible < 1 {
		return nil, errors.New("it does not say how many nodes were feasible")
	}
	return &record, nil
}
