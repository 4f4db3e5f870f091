package profiles

import (
	"reflect"
	"testing"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func TestDefaultsMatchTheShippedPolicies(t *testing.T) {
	set, err := evaluator.Compile(t.Context(), nil, evaluator.Builtin())
	if err != nil {
		t.Fatal(err)
	}
	policies := map[string]evaluator.PolicyInfo{}
	for _, p := range set.Policies("") {
		policies[p.Name] = p
	}
	for _, p := range plugins {
		if _, ok := policies[p.precheck]; p.precheck != "" && !ok {
			t.Errorf("%s: there is no policy %s", p.name, p.precheck)
		}
		if p.policy == "" {
			continue
		}
		info := policies[p.policy]
		var order, weight int64
		for _, rule := range info.Rules {
			switch rule.Name {
			case "deny":
				order = *info.Settings.Order
			case "score":
				weight = *info.Settings.Weight
			}
		}
		if order != p.order || weight != p.weight {
			t.Errorf("%s has order %d and weight %d, but %s has %d and %d", p.name, p.order, p.weight, p.policy, order, weight)
		}
	}
	for policy, assumed := range map[string]params{
		"resources":           {"strategy": "LeastAllocated", "resources": defaultResources, "shape": defaultShape},
		"balanced_allocation": {"resources": []string{"cpu", "memory"}},
		"pod_affinity":        {"hard_pod_affinity_weight": 1, "ignore_preferred_terms_of_existing_pods": false},
		"storage_capacity":    {"shape": defaultStorageShape},
		"topology_spread":     {"defaulting_type": "System"},
	} {
		values, err := assumed.plain()
		if err != nil {
			t.Fatal(err)
		}
		for name, want := range values {
			if got := policies[policy].Settings.Params[name]; !reflect.DeepEqual(got, want) {
				t.Errorf("%s of %s is %#v, want %#v", name, policy, got, want)
			}
		}
	}
}
