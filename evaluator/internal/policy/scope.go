package policy

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// Namespaces compiles the setting namespace_selector. Without one, a policy is for the pods of every namespace.
func Namespaces(setting *metav1.LabelSelector) labels.Selector {
	if setting == nil {
		return labels.Everything()
	}
	selector, _ := metav1.LabelSelectorAsSelector(setting) // Set has checked it
	return selector
}

func percentSetting(value any) (*int64, error) {
	n, ok := value.(int64)
	if !ok || n < 0 || n > facts.Buckets {
		return nil, fmt.Errorf("percent is %s; use a whole number from 0 to 100", Describe(value))
	}
	return &n, nil
}

func selectorSetting(value any) (*metav1.LabelSelector, error) {
	const advice = "use a map of labels with quoted values, or matchLabels and matchExpressions"
	if _, isMap := value.(map[string]any); !isMap {
		return nil, fmt.Errorf("namespace_selector is %s; %s", Describe(value), advice)
	}
	if isLabelMap(value) {
		value = map[string]any{"matchLabels": value}
	}
	selector := &metav1.LabelSelector{}
	if err := DecodeStrict(value, selector); err != nil {
		return nil, fmt.Errorf("namespace_selector: %s; %s", Tidy(err.Error(), MaxReasonBytes), advice)
	}
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		return nil, fmt.Errorf("namespace_selector: %s", Tidy(err.Error(), MaxReasonBytes))
	}
	return selector, nil
}
