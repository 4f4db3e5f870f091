package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

func parseQuestion(value any) (q facts.Question, err error) {
	members, ok := value.(map[string]any)
	if !ok {
		return q, fmt.Errorf("the question is %s; return a map", Describe(value))
	}
	members = maps.Clone(members)
	for _, name := range []string{"selector", "namespace_selector", "node_selector"} {
		if isLabelMap(members[name]) {
			members[name] = map[string]any{"matchLabels": members[name]}
		}
	}
	if err := DecodeStrict(members, &q); err != nil {
		return q, err
	}
	selectors := []*metav1.LabelSelector{q.Selector, q.NamespaceSelector, q.NodeSelector}
	for _, match := range q.AllOf {
		selectors = append(selectors, match.Selector, match.NamespaceSelector)
	}
	for _, selector := range selectors {
		if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
			return q, err
		}
	}
	return q, nil
}

// isLabelMap recognises the short form of a selector, as Services and nodeSelector have it.
func isLabelMap(value any) bool {
	members, _ := value.(map[string]any)
	for _, member := range members {
		if _, ok := member.(string); !ok {
			return false
		}
	}
	return len(members) > 0
}

// DecodeStrict fills a struct from a free-form value, and refuses unknown fields.
func DecodeStrict(value, into any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, into)
	if err != nil {
		return err
	}
	return errors.Join(unknown...)
}
