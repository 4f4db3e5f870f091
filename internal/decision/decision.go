// Package decision writes and reads the annotation that tells why a pod went to its node.
package decision

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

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
		needed := 2*(size(score.Policy)+len(":,")) + size(score.Winner) + size(score.RunnerUp)
		if needed <= room {
			room -= needed
			kept = append(kept, score)
		}
	}
	return encode(node, choice, kept)
}

func size[T string | int64](value T) int {
	text, _ := json.Marshal(value) // strings and integers always encode
	return len(text)
}

func encode(node string, choice *evaluator.Choice, scores []evaluator.ChoiceScore) string {
	winner := Candidate{Node: node, Total: choice.Total, Scores: make(map[string]int64, len(scores))}
	second := Candidate{Node: choice.RunnerUp, Total: choice.RunnerUpTotal, Scores: make(map[string]int64, len(scores))}
	for _, score := range scores {
		winner.Scores[score.Policy] = score.Winner
		second.Scores[score.Policy] = score.RunnerUp
	}
	record := Record{Feasible: choice.Feasible, Candidate: winner, Unscored: choice.Unscored, Omitted: len(choice.Scores) - len(scores)}
	if choice.RunnerUp != "" {
		record.RunnerUp = &second
	}
	text, _ := json.Marshal(record) // it holds only strings and integers
	return string(text)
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
