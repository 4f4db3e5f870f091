package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestEventsReadAsKubeSchedulersDo(t *testing.T) {
	c := newCluster(t)
	c.create(
		`{kind: Node, metadata: {name: a}}`,
		`{kind: Node, metadata: {name: b}, status: {allocatable: {cpu: "1"}}}`,
		`{kind: Node, metadata: {name: tainted}, spec: {taints: [{key: k, effect: NoSchedule}]}}`,
		`{kind: Pod, metadata: {name: fits}, spec: {requests: {cpu: "2"}}}`,
		`{kind: Pod, metadata: {name: huge}, spec: {requests: {cpu: "8"}}}`)
	c.startSchedulerWith(nil, "--config="+c.writeConfig(nil))
	c.expect(`{pod: fits, node: [a]}`, `{pod: huge, pending: []}`)

	const refusal = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu."
	message := c.pod("huge").Status.Conditions[0].Message
	if !strings.HasPrefix(message, refusal) { // a remark on preemption may follow
		t.Errorf("got the message %q, want %q", message, refusal)
	}
	c.expectEvent("fits", event{"Normal", "Scheduled", "Binding", "policy-scheduler", "Successfully assigned default/fits to a"})
	c.expectEvent("huge", event{"Warning", "FailedScheduling", "Scheduling", "policy-scheduler", message})
}

// event is what kubectl shows of an event.
type event struct{ Type, Reason, Action, From, Note string }

// expectEvent waits for an event about a pod of the default namespace.
func (c *cluster) expectEvent(pod string, want event) {
	c.t.Helper()
	about := metav1.ListOptions{FieldSelector: "regarding.uid=" + string(c.pod(pod).UID)}
	eventually(c.t, func(ctx context.Context) error {
		list, err := c.Client.EventsV1().Events(metav1.NamespaceDefault).List(ctx, about)
		if err != nil {
			return err
		}
		var got []event
		for _, e := range list.Items {
			got = append(got, event{e.Type, e.Reason, e.Action, e.ReportingController, e.Note})
		}
		if !slices.Contains(got, want) {
			return fmt.Errorf("events about %s: got %+v, want %+v", pod, got, want)
		}
		return nil
	})
}
