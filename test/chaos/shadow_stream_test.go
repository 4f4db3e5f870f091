package chaos

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	kindLabel = "kind"
	taintKey  = "dedicated"
	// settleTime is how long no pod may change before a wave counts as over.
	settleTime = 300 * time.Millisecond
)

var (
	podKinds = []string{
		"plain", "plain", "plain", "tolerant", "pool", "near", "apart", "spread", "spread", "port", "volume", "spread-volume", "device", "urgent",
	}
	shadowRefusal = regexp.MustCompile(`Would have refused a bind.* policy="?(\w+).*`)
)

func theirPod(name string, size room) *corev1.Pod {
	pod := newPod(name, size)
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	return pod
}

// mixedPod returns a pod of kube-scheduler's. Those that other pods' constraints count are urgent, so that none is evicted.
func mixedPod(random *rand.Rand, number int) *corev1.Pod {
	pod := theirPod(fmt.Sprint("pod-", number), room{cpu: 250 * (1 + random.Int64N(5)), memory: 256 << random.IntN(4)})
	kind := podKinds[random.IntN(len(podKinds))]
	pod.Labels[kindLabel] = kind
	sameGroup := func(groups int) *metav1.LabelSelector {
		pod.Labels["group"] = strings.TrimSuffix(kind, "-volume") + strconv.Itoa(random.IntN(groups))
		pod.Spec.PriorityClassName = "urgent"
		return &metav1.LabelSelector{MatchLabels: map[string]string{"group": pod.Labels["group"]}}
	}
	switch kind {
	case "tolerant":
		pod.Spec.Tolerations = []corev1.Toleration{{Key: taintKey, Operator: corev1.TolerationOpExists}}
	case "pool":
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "pool", Operator: corev1.NodeSelectorOpIn, Values: pools[:1]}},
			}}},
		}}
	case "near":
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelTopologyZone, LabelSelector: sameGroup(4)}}
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	case "apart":
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: sameGroup(1)}}
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
	case "spread", "spread-volume":
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: sameGroup(2)},
		}
	case "port":
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
	case "device":
		withDevice(pod)
	case "urgent":
		pod.Spec.Containers[0].Resources.Requests = room{cpu: 3000, memory: 1024}.list()
		pod.Spec.PriorityClassName = "urgent"
	}
	if strings.HasSuffix(kind, "volume") {
		withVolume(pod)
	}
	return pod
}

func (s *stream) taint(node string, tainted bool) {
	patch := `{"spec":{"taints":null}}`
	if tainted {
		patch = `{"spec":{"taints":[{"key":"` + taintKey + `","effect":"NoSchedule"}]}}`
	}
	s.writes = append(s.writes, func(ctx context.Context) error {
		_, err := s.client.CoreV1().Nodes().Patch(ctx, node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		return err
	})
}

// disturb ends half of the running pods, moves a taint, and cordons, uncordons or replaces a node.
func (s *stream) disturb(pods []*corev1.Pod) {
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && s.random.IntN(2) == 0 {
			s.remove(pod)
		}
	}
	s.churn(s.churned.Add(1))
	tainted := s.random.IntN(len(s.nodes))
	for i, node := range s.nodes {
		s.taint(node, i == tainted)
	}
	s.collect(pods)
}

// awaitKubeScheduler returns once kube-scheduler has seen all changes to nodes and pods so far, which it shows
// by binding a new pod to a new node. That node has no zone, and no other pod tolerates it.
func (r *run) awaitKubeScheduler(name string) {
	node := newNode(name)
	node.Labels = map[string]string{corev1.LabelHostname: name}
	node.Spec.Unschedulable = true
	_, err := r.cp.Client.CoreV1().Nodes().Create(r.t.Context(), node, metav1.CreateOptions{})
	must(r.t, err)
	pod := filling(name, name)
	pod.Spec.SchedulerName = corev1.DefaultSchedulerName
	r.create(pod)
	r.awaitBound(1, func(pod *corev1.Pod) bool { return pod.Name == name })
	must(r.t, r.cp.Client.CoreV1().Pods(namespace).Delete(r.t.Context(), name, *metav1.NewDeleteOptions(0)))
	must(r.t, r.cp.Client.CoreV1().Nodes().Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

// settle removes victims until every pod is bound or refused, and returns the pods.
func (r *run) settle() (pods []*corev1.Pod) {
	s := r.stream
	var versions map[string]string
	var changed time.Time
	await(r.t, func() error {
		pods = r.checker.snapshot()
		latest := map[string]string{}
		for _, pod := range pods {
			delete(s.unseen, pod.Name)
			latest[pod.Name] = pod.ResourceVersion
		}
		if !maps.Equal(versions, latest) {
			versions = latest
			changed = time.Now()
		}
		s.collect(pods)
		must(r.t, s.flush(r.t.Context()))
		moving := len(s.unseen) + count(pods, func(pod *corev1.Pod) bool {
			beingPlaced := !refused(pod) || pod.Status.NominatedNodeName != "" || r.checker.volumeNode(pod) != ""
			return s.removed[pod.Name] || pod.Spec.NodeName == "" && beingPlaced
		})
		return unless(moving == 0 && time.Since(changed) >= settleTime, "%d pods are on the move", moving)
	}, r.leader.Process)
	return pods
}

// shadowWaves sends mixed pods to kube-scheduler in waves, and returns the shadow's refusals by policy.
// The cluster is disturbed between two waves or, with overlap, while kube-scheduler works on one.
func shadowWaves(t *testing.T, overlap bool) (refusals map[string][]string) {
	total, nodes, wave := 300, 12, 75
	if *full {
		total, nodes, wave = 2000, 24, 125
	}
	r := newShadowRun(t, nodes)
	s := r.stream
	stopProvisioner := r.background(s.provision)
	var pods []*corev1.Pod
	for int(s.created.Load()) < total {
		for _, pod := range pods {
			if pod.Spec.NodeName == "" {
				s.remove(pod)
			}
		}
		must(t, s.flush(t.Context()))
		pods = r.settle()
		if !overlap {
			s.disturb(pods)
			must(t, s.flush(t.Context()))
			r.settle()
			r.awaitKubeScheduler(fmt.Sprint("probe-", s.created.Load()))
		}
		for i := range wave {
			s.add(mixedPod(s.random, int(s.created.Load())))
			if overlap && i == wave/2 {
				must(t, s.flush(t.Context()))
				s.disturb(pods)
			}
		}
		must(t, s.flush(t.Context()))
		pods = r.settle()
	}
	stopProvisioner()

	shadow := r.leader
	skipped := 0
	await(t, func() error {
		skipped = int(shadow.gauges()["policy_scheduler_shadow_skipped_binds_total"])
		seen, bound := shadow.sample(shadowAllowed)+shadow.sample(shadowRefused)+skipped, len(r.checker.bound(anyPod))
		return unless(seen == bound, "the shadow counted %d binds, and there were %d", seen, bound)
	}, shadow.Process)
	// What kube-scheduler has left pending, the shipped rules refuse too.
	if !overlap {
		shadow.awaitSample(`policy_scheduler_shadow_pending_pods{verdict="refused"}`, count(pods, refused))
	}
	if skipped > 0 && !overlap {
		t.Errorf("%d binds were skipped", skipped)
	}
	for _, kind := range podKinds {
		if len(r.checker.bound(func(pod *corev1.Pod) bool { return pod.Labels[kindLabel] == kind })) == 0 {
			t.Errorf("no pod of the kind %s was bound", kind)
		}
	}
	victims := len(r.checker.evicted())
	if victims == 0 {
		t.Error("no pod was evicted")
	}
	refusals = map[string][]string{}
	for _, match := range shadowRefusal.FindAllStringSubmatch(shadow.Log(), -1) {
		refusals[match[1]] = append(refusals[match[1]], match[0])
	}
	figures := fmt.Sprintf("%d allowed (%d among the best), %d skipped, %d refused", shadow.sample(shadowAllowed),
		shadow.sample(`policy_scheduler_shadow_choices_total{choice="best"}`), skipped, shadow.sample(shadowRefused))
	for _, policy := range slices.Sorted(maps.Keys(refusals)) {
		figures += fmt.Sprintf(", %d by %s", len(refusals[policy]), policy)
	}
	fmt.Printf("%-26s %d pods, %d evicted, %d left pending and placeable; %s\n", strings.TrimPrefix(t.Name(), "Test"), total, victims,
		shadow.sample("policy_scheduler_shadow_placements_total"), figures)
	r.deletePods()
	r.deleteTheRest()
	return refusals
}

func TestShadowAllowsKubeSchedulersBinds(t *testing.T) {
	t.Parallel()
	t.Run("calm", func(t *testing.T) {
		for _, lines := range shadowWaves(t, false) {
			t.Error(strings.Join(lines, "\n"))
		}
	})
	if !*full {
		return
	}
	// These are the kinds of refusal that docs/shadow.md explains, and that this stream can cause.
	t.Run("racing", func(t *testing.T) {
		for policy, lines := range shadowWaves(t, true) {
			if !slices.Contains([]string{"unschedulable", "taints", "topology_spread", "pod_affinity"}, policy) {
				t.Error(strings.Join(lines, "\n"))
			}
		}
	})
}

// TestShadowAllowsTheLeadersBinds gives a shadow the policies of the scheduler that it watches.
func TestShadowAllowsTheLeadersBinds(t *testing.T) {
	r := newRun(t, 0)
	shadow := r.startShadow("--policy-dir=" + r.policyDir)
	r.stream.confined = true
	before := len(r.checker.bound(anyPod))
	r.begin()
	r.stream.goal.Store(int64(r.pods))
	r.flow(r.pods)
	r.stopStream()
	await(t, func() error {
		skipped := int(shadow.gauges()["policy_scheduler_shadow_skipped_binds_total"])
		seen, bound := shadow.sample(shadowAllowed)+shadow.sample(shadowRefused)+skipped, len(r.checker.bound(anyPod))-before
		return unless(seen == bound, "the shadow counted %d binds, and there were %d", seen, bound)
	}, shadow.Process)
	fmt.Printf("%-26s %d allowed, %d refused\n", strings.TrimPrefix(t.Name(), "Test"),
		shadow.sample(shadowAllowed), shadow.sample(shadowRefused))
	for _, match := range shadowRefusal.FindAllStringSubmatch(shadow.Log(), -1) {
		// A node may be cordoned, and a pod that was counted may go, between a decision and its bind.
		memberWent := match[1] == "gang" && strings.Contains(match[0], "it has")
		if memberWent || slices.Contains([]string{"unschedulable", "topology_spread"}, match[1]) {
			t.Log(match[0])
		} else {
			t.Error(match[0])
		}
	}
	r.deletePods()
	r.deleteTheRest()
}
