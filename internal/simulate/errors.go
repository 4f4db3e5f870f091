package simulate

import "fmt"

// PolicyErrors returns a line for each policy that failed, with its first
// error. A failed score does not stop a placement, so it shows nowhere else.
func PolicyErrors(outcomes []Outcome) []string {
	var policies []string
	first, pods := map[string]string{}, map[string]int{}
	for _, o := range outcomes {
		counted := map[string]bool{}
		for _, err := range o.Errors {
			if pods[err.Policy] == 0 {
				policies = append(policies, err.Policy)
				first[err.Policy] = fmt.Sprintf("pod %s/%s: policy %s: %s: %s", o.Pod.Namespace, o.Pod.Name, err.Policy, err.Rule, err.Message)
			}
			if !counted[err.Policy] {
				counted[err.Policy] = true
				pods[err.Policy]++
			}
		}
	}
	lines := make([]string, len(policies))
	for i, policy := range policies {
		lines[i] = first[policy]
		if pods[policy] > 1 {
			lines[i] += fmt.Sprintf(" (the policy failed for %d pods)", pods[policy])
		}
	}
	return lines
}
