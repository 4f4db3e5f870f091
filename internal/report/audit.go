package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/policyscheduler/policy-scheduler/internal/simulate"
)

// Audit prints what the policies say of the running pods.
func Audit(w io.Writer, opts Options, audit *simulate.Audit) error {
	if opts.Format.IsData() {
		return Data(w, opts.Format, audit)
	}
	verdict := fmt.Sprintf("%d of %s%s", audit.Refused, plural(audit.Judged, "running pod"), leftOutNote(len(audit.LeftOut)))
	p := page{
		Title: "Audit",
		Facts: []fact{{"Refused", verdict}, {"Revision", audit.Revision}},
		Sections: []section{
			leftOutSection(audit.LeftOut),
			byPolicySection(audit.Violations),
			violationSection("Violations", audit.Violations),
			violationSection("Would be refused by policies in audit mode", audit.AuditMode),
		},
	}
	if opts.Format == HTML {
		return p.writeHTML(w)
	}
	_, err := io.WriteString(w, p.text())
	return err
}

// byPolicySection counts the pods that each policy refuses. A pod's violations of one policy follow each other.
func byPolicySection(violations []simulate.Violation) section {
	samePodAndPolicy := func(a, b simulate.Violation) bool {
		return a.Namespace == b.Namespace && a.Name == b.Name && a.Policy == b.Policy
	}
	pods := map[string]int{}
	for _, v := range slices.CompactFunc(slices.Clone(violations), samePodAndPolicy) {
		pods[v.Policy]++
	}
	s := section{Title: "By policy", Head: []string{"Policy", "Pods"}}
	for _, policy := range slices.Sorted(maps.Keys(pods)) {
		s.Rows = append(s.Rows, textRow(policy, strconv.Itoa(pods[policy])))
	}
	return s
}

func violationSection(title string, violations []simulate.Violation) section {
	s := section{Title: title, Head: []string{"Namespace", "Pod", "Node", "Policy", "Message"}}
	for _, v := range violations {
		s.Rows = append(s.Rows, textRow(v.Namespace, v.Name, v.Node, v.Policy, v.Message))
	}
	return s
}
