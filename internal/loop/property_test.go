package loop_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	ct "github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

const (
	chaosNodes = 4
	gangSize   = 3
)

// chaos interleaves users, controllers, watches, writes and the loop at random. Only the loop puts pods on nodes.
type chaos struct {
	*rig
	*rand.Rand
	made []*corev1.Pod
}

func TestTheLoopUnderRandomEvents(t *testing.T) {
	bound, evicted := 0, 0
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newChaos(t, seed)
			for range 2 {
				for range 400 {
					c.act()
					c.checkServer()
				}
				c.rest()
				c.checkServer()
				c.checkNothingIsHeld()
				c.checkNothingCouldMove()
			}
			evicted += len(c.evicted())
			bound += len(slices.DeleteFunc(c.pods(), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" }))
		})
	}
	if bound < 100 || evicted < 20 {
		t.Errorf("%d pods were bound and %d evicted, which proves little", bound, evicted)
	}
}

func newChaos(t *testing.T, seed uint64) *chaos {
	objects := []runtime.Object{
		ct.Class("local"), ct.Class("cloud"), ct.DeviceClass(), ct.Claim("probe", "local"), ct.DeviceClaim("probe", ""),
		ct.Claim("shared", "local"), ct.DeviceClaim("shared", ""),
	}
	for i := range chaosNodes {
		node := fmt.Sprint("n", i)
		objects = append(objects, ct.Node(node, ""), ct.Slice(node), ct.Volume("on-"+node, "local", node))
	}
	c := &chaos{rig: newRig(t, objects...), Rand: rand.New(rand.NewPCG(seed, 1))}
	return c
}

func (c *chaos) act() {
	switch roll := c.IntN(200); {
	case roll < 10:
		c.create()
	case roll < 16:
		if pods := c.pods(); len(pods) > 0 {
			c.Delete(pods[c.IntN(len(pods))])
		}
	case roll < 18:
		if node := ct.Node(fmt.Sprint("n", c.IntN(chaosNodes)), ""); memcluster.Get[*corev1.Node](c.Cluster, "", node.Name) == nil {
			c.Set(node)
		} else if c.IntN(2) == 0 {
			c.Delete(node)
		}
	case roll < 20:
		if pods := c.pods(); len(pods) > 0 {
			pod := pods[c.IntN(len(pods))].DeepCopy()
			pod.Labels["edited"] = fmt.Sprint(c.Version())
			c.Set(pod)
		}
	case roll < 21:
		c.Restart()
	case roll < 26:
		c.control()
	case roll < 36:
		c.Advance(time.Duration(c.IntN(500)) * time.Millisecond)
	case roll < 70 && len(c.Writes()) > 0:
		c.answer(c.Writes()[c.IntN(len(c.Writes()))])
	case roll < 140 && len(c.Undelivered()) > 0:
		c.Deliver(c.Undelivered()[c.IntN(len(c.Undelivered()))])
	default:
		c.Advance(time.Millisecond)
		c.Step(c.t.Context())
		c.checkGangs()
	}
}

// answer fails a quarter of the writes. Half of those land all the same, but no bind does: the binder finds that out.
func (c *chaos) answer(w *memcluster.Write) {
	injected := errors.New("injected")
	switch roll := c.IntN(8); {
	case roll > 1:
		c.Land(w)
	case roll == 1 && w.Verb != memcluster.Bind:
		c.LoseReply(w, injected)
	default:
		c.Answer(w, injected)
	}
}

func (c *chaos) create() {
	name, cpu, priority := fmt.Sprint("p", len(c.made)), fmt.Sprint("cpu=", 1+c.IntN(3)), c.Int32N(3)
	pods := []*corev1.Pod{ct.Pod(name, "", cpu)}
	switch c.IntN(10) {
	case 0:
		ct.WithClaim("shared", pods[0])
	case 1, 2:
		ct.WithDevice("shared", pods[0])
	case 3, 4:
		c.Set(ct.Claim(name, []string{"local", "cloud"}[c.IntN(2)]))
		ct.WithClaim(name, pods[0])
	case 5, 6:
		c.Set(ct.DeviceClaim(name, ""))
		ct.WithDevice(name, pods[0])
	case 7:
		pods = nil
		for i := range gangSize + c.IntN(2) {
			pods = append(pods, ct.InGang(name, gangSize, ct.Pod(fmt.Sprint(name, "-", i), "", cpu)))
		}
	}
	for _, pod := range pods {
		c.made = append(c.made, pod)
		c.Set(ct.WithPriority(priority, pod))
	}
}

// rest goes on until the controllers have nothing left to do.
func (c *chaos) rest() {
	for range 30 {
		before := c.Version()
		c.control()
		c.run(12 * time.Second)
		c.chosen = nil
		if c.Version() == before {
			return
		}
	}
	c.t.Fatal("the cluster does not come to rest")
}

// checkGangs requires that a member is placed only along with enough others.
func (c *chaos) checkGangs() {
	for _, pod := range c.chosen {
		gang, members := pod.Labels[ct.GangLabel], 0
		for _, slot := range c.State().Live() {
			for _, other := range c.State().PodsOn(slot) {
				if other.Labels[ct.GangLabel] == gang {
					members++
				}
			}
		}
		if gang != "" && members < gangSize {
			c.t.Fatalf("%s was placed as one of only %d", pod.Name, members)
		}
	}
	c.chosen = nil
}

func (c *chaos) checkServer() {
	cpu, holders := map[string]int64{}, map[string]string{}
	for _, object := range memcluster.List[runtime.Object](c.Cluster) {
		switch o := object.(type) {
		case *corev1.Pod:
			if node := o.Spec.NodeName; node != "" {
				c.checkClaims(o)
				if cpu[node] += o.Spec.Containers[0].Resources.Requests.Cpu().Value(); cpu[node] > 4 {
					c.t.Fatalf("node %s is overfilled", node)
				}
			}
		case *resourcev1.ResourceClaim:
			if pool := c.poolOf(o.Name); pool != "" && holders[pool] != "" {
				c.t.Fatalf("claims %s and %s both have the device of %s", o.Name, holders[pool], pool)
			}
			holders[c.poolOf(o.Name)] = o.Name
		}
	}
}

// checkClaims requires that a bound pod's volumes and devices are its own, and on its node.
func (c *chaos) checkClaims(pod *corev1.Pod) {
	for _, use := range pod.Spec.Volumes {
		claim := memcluster.Get[*corev1.PersistentVolumeClaim](c.Cluster, pod.Namespace, use.Name)
		volume := memcluster.Get[*corev1.PersistentVolume](c.Cluster, "", claim.Spec.VolumeName)
		if volume == nil || volume.Spec.ClaimRef.Name != use.Name || !reaches(volume, pod.Spec.NodeName) {
			c.t.Fatalf("%s is on %s with the volume %v", pod.Name, pod.Spec.NodeName, volume)
		}
	}
	for _, use := range pod.Spec.ResourceClaims {
		if pool := c.poolOf(use.Name); pool != pod.Spec.NodeName {
			c.t.Fatalf("%s is on %s with the device of %q", pod.Name, pod.Spec.NodeName, pool)
		}
	}
}

func reaches(volume *corev1.PersistentVolume, node string) bool {
	matches, err := nodeaffinity.NewLazyErrorNodeSelector(volume.Spec.NodeAffinity.Required).Match(ct.Node(node, ""))
	return matches && err == nil
}

// afresh returns an evaluator on a state that is built from the stored objects.
func (c *chaos) afresh() *evaluator.Evaluator {
	return c.evaluatorOn(evaluator.NewCluster(memcluster.List[runtime.Object](c.Cluster)...))
}

func (c *chaos) evaluatorOn(state *evaluator.Cluster) *evaluator.Evaluator {
	e := evaluator.New(state, evaluator.Options{Timeout: time.Hour, Now: c.Now})
	e.Use(c.rules)
	return e
}

func (c *chaos) checkNothingIsHeld() {
	for _, pod := range c.made {
		if state := c.State(); state.Assumed(pod.UID) || state.Nomination(pod.UID) != "" {
			c.t.Errorf("%s still holds room; it was told %q", pod.Name, c.told(pod.Name))
		}
	}
	probe, fresh := ct.WithClaim("probe", ct.WithDevice("probe", ct.Pod("probe", "", ""))), c.afresh()
	for _, node := range memcluster.List[*corev1.Node](c.Cluster) {
		got, _ := c.evaluatorOn(c.State()).Input(c.t.Context(), probe, node.Name, "")
		if want, err := fresh.Input(c.t.Context(), probe, node.Name, ""); err != nil || string(got) != string(want) {
			c.t.Fatalf("node %s (%v):\n got %s\nwant %s", node.Name, err, got, want)
		}
	}
}

func (c *chaos) checkNothingCouldMove() {
	fresh, gangs := c.afresh(), map[string][]*corev1.Pod{}
	for _, pod := range c.pods() {
		if pod.Spec.NodeName != "" {
			continue
		}
		d := fresh.Decide(c.t.Context(), pod)
		if d.Node != "" || d.Preemption != nil || d.Deallocate != nil || c.told(pod.Name) == "" {
			c.t.Errorf("%s sleeps, and was told %q: %+v", pod.Name, c.told(pod.Name), d)
		} else if d.Gang != nil {
			gangs[d.Gang.Name] = append(gangs[d.Gang.Name], pod)
		}
	}
	for name, pods := range gangs {
		if d := fresh.DecideGang(c.t.Context(), pods, nil); d.Outcome == evaluator.GangStarts || d.Outcome == evaluator.GangPreempts {
			c.t.Errorf("gang %s sleeps: %+v", name, d)
		}
	}
}
