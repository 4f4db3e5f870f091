package loop_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

func TestAPodThatArrivesBeforeItsNamespaceWaitsForIt(t *testing.T) {
	const rule = "package scheduler.p\n\ndeny contains \"frozen\" if input.pod_namespace.metadata.labels.frozen\n"
	for _, labels := range []map[string]string{{"frozen": "yes"}, nil} {
		opts := memcluster.Options{Policies: compile(t, rule), InstantSteps: true}
		opts.Loop.AwaitNamespaces = true
		r := newRigWith(t, opts, ct.Node("n", ""), ct.Pod("p", "", ""))
		r.run(time.Second)
		r.wantNode("p", "")
		r.Set(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default", Labels: labels}})
		r.run(time.Second)
		if labels == nil {
			r.wantNode("p", "n")
		} else if !strings.Contains(r.told("p"), "frozen") {
			t.Errorf("the pod was told %q", r.told("p"))
		}
	}
}
