package autoscale

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// emptyHost has a cluster without nodes, and runs callbacks at once.
type emptyHost struct{ Host }

func (emptyHost) State() *evaluator.Cluster         { return evaluator.NewCluster() }
func (emptyHost) Now() time.Time                    { return time.Unix(0, 0) }
func (emptyHost) Then(next func(error)) func(error) { return next }

// quota admits so many placeholders.
type quota struct {
	Writer
	left int
}

func (q *quota) CreatePlaceholder(_ *corev1.Pod, done func(error)) {
	if q.left--; q.left < 0 {
		done(errors.New("exceeded quota"))
		return
	}
	done(nil)
}

func TestARefusedPlaceholderIsNotCounted(t *testing.T) {
	c := New(emptyHost{}, Options{Kind: ClusterAutoscaler, Writer: &quota{left: 1}}, slog.New(slog.DiscardHandler))
	example := &evaluator.ExampleNode{Name: "steady", Pool: "steady", Node: clustertest.Node("new", "")}
	c.planner.placeholders.want([]*evaluator.NodeRequest{{Example: example}, {Example: example}}, nil)
	if _, counted, _ := c.Census(); counted != 1 {
		t.Errorf("%d placeholders are counted; want 1", counted)
	}
}
