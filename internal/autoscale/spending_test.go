package autoscale_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/internal/autoscale"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// deliverElsewhere answers each placeholder, ten times over, by a node with a new value of a label.
// It returns how many nodes that took.
func (r rig) deliverElsewhere(label string, every time.Duration) (nodes int) {
	for range 10 {
		r.run(every)
		for range r.placeholders() {
			nodes++
			node := newNode(r, fmt.Sprint("new-", nodes), "steady")
			node.Labels[label] = fmt.Sprint("other-", nodes)
			r.Set(node)
		}
	}
	return nodes
}

func TestBuyingStopsWhenNodesComeOutsideAGangsDomain(t *testing.T) {
	r := newRig(t, clusterAutoscaler, append(full("a", "pool=steady rack=first"), gang(2, "cpu=4", "rack")...)...)
	if nodes := r.deliverElsewhere("rack", 3*time.Second); nodes < 2 || nodes > 3 {
		t.Errorf("%d nodes were bought; want 2 or 3", nodes)
	}
	r.expectTold("train-0", autoscale.ReasonWaitingForNode, "its last new node was refused")
}

func inZone(t *testing.T) rig {
	red := clustertest.Pod("red", "team=red", "cpu=1")
	red.Spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "first"}
	return newRig(t, clusterAutoscaler, append(full("a", "pool=steady "+corev1.LabelTopologyZone+"=first"), red)...)
}

func TestBuyingStopsWhenNodesComeInOtherZones(t *testing.T) {
	if nodes := inZone(t).deliverElsewhere(corev1.LabelTopologyZone, 150*time.Second); nodes != 1 {
		t.Errorf("%d nodes were bought; want 1", nodes)
	}
}

func TestANodeThatCameForAnotherPodPausesNothing(t *testing.T) {
	r := inZone(t)
	r.expectAsked("steady")
	node := newNode(r, "new", "steady")
	node.Labels[corev1.LabelTopologyZone] = "other"
	r.Set(node)
	r.expectAsked("steady")
	r.Set(clustertest.On("new", clustertest.Pod("web", "", "cpu=1")))
	r.run(3 * time.Minute)
	r.expectAsked("steady")
}

func TestAPlaceholderDoesNotGetTheDefaultPriorityClass(t *testing.T) {
	db := clustertest.Pod("db", "tier=db", "cpu=1")
	db.Spec.PriorityClassName = "normal"
	r := newRig(t, clusterAutoscaler, append(pools("steady"), db)...)
	if r.expectAsked("steady"); r.placeholders()[0].Spec.PriorityClassName != "normal" {
		t.Errorf("the placeholder has the class %q", r.placeholders()[0].Spec.PriorityClassName)
	}
}

func TestAGangKeepsNoPlaceholderIfOneIsRefused(t *testing.T) {
	for admitted := range 3 {
		r := newRig(t, clusterAutoscaler, append(pools("steady"), gang(3, "cpu=4", "")...)...)
		r.Stuck = func(w *memcluster.Write) bool { return w.Verb == memcluster.CreatePlaceholder }
		r.expectAsked()
		for i, write := range r.Writes() {
			if i == admitted {
				r.Land(write)
			} else {
				r.Answer(write, errors.New("exceeded quota"))
			}
		}
		r.expectAsked()
		r.expectTold("train-0", autoscale.ReasonWaitingForNode, "exceeded quota")
		r.Stuck = nil
		r.run(10 * time.Second)
		r.expectAsked("steady", "steady", "steady")
	}
}

func TestAMarkThatIsFalseKeepsNothing(t *testing.T) {
	const mark = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	node := clustertest.Node("a", "pool=steady")
	node.Annotations = map[string]string{mark: "false"}
	r := newRig(t, clusterAutoscaler, append(pools(), node, clustertest.On("a", clustertest.Pod("db", "tier=db", "cpu=1")))...)
	r.run(time.Minute)
	if got := memcluster.Get[*corev1.Node](r.Cluster, "", "a").Annotations[mark]; got != "true" {
		t.Errorf("the mark is %q", got)
	}
}
