package rulecost

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/kubeversion"
)

// PodsPerNode is how many pods run on each generated node.
const PodsPerNode = 30

const teams, apps = 5, 500

// keyRead matches a read of one label or annotation, such as node.metadata.labels["a/b"] or neighbors[*].labels.team.
var keyRead = regexp.MustCompile(`^(\w+)\S*?\.(labels|annotations)(?:\.(\w+)|\[("[^"]+")\])$`)

// key is a label or an annotation that some rule reads.
type key struct{ of, field, name string }

type generator struct {
	random *rand.Rand
	keys   []key
}

// Generate returns a cluster of nodes that all differ, each about three quarters full, and pending pods that all differ.
// Each label and annotation that the policies name is there, with a whole number as its value unless it is a usual one.
func Generate(nodes int, policies []evaluator.PolicyInfo) (objects []runtime.Object) {
	g := generator{random: rand.New(rand.NewPCG(1, 1)), keys: keysOf(policies)} //nolint:gosec // it must repeat
	for team := range teams {
		name := fmt.Sprint("team-", team)
		objects = append(objects, &corev1.Namespace{ObjectMeta: g.meta("namespace", name, map[string]string{"team": name})})
	}
	for i := range nodes {
		node := g.node(i)
		objects = append(objects, node)
		share := node.Status.Allocatable.Cpu().MilliValue() / PodsPerNode
		for k := range PodsPerNode {
			pod := g.pod(fmt.Sprint("resident-", i, "-", k), share/2+g.random.Int64N(share/2))
			pod.Spec.NodeName, pod.Status.Phase = node.Name, corev1.PodRunning
			objects = append(objects, pod)
		}
	}
	for i := range trialPods {
		objects = append(objects, g.pod(fmt.Sprint("pod-", i), 50+int64(i)))
	}
	return objects
}

func keysOf(policies []evaluator.PolicyInfo) (keys []key) {
	for _, policy := range policies {
		for _, rule := range policy.Rules {
			for _, path := range rule.Reads {
				if k, ok := keyAt(path); ok && !slices.Contains(keys, k) {
					keys = append(keys, k)
				}
			}
		}
	}
	return keys
}

func keyAt(path string) (k key, ok bool) {
	match := keyRead.FindStringSubmatch(path)
	if match == nil || match[1] == "data" || match[1] == "params" {
		return k, false
	}
	k = key{of: match[1], field: match[2], name: match[3]}
	if k.of != "node" && k.of != "namespace" {
		k.of = "pod"
	}
	if quoted, err := strconv.Unquote(match[4]); err == nil {
		k.name = quoted
	}
	return k, !strings.HasPrefix(k.name, "policy-scheduler/") // the shipped policies act on those
}

func (g generator) meta(of, name string, labels map[string]string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: labels, Annotations: map[string]string{}}
	for _, k := range g.keys {
		switch {
		case k.of != of:
		case k.field == "annotations":
			meta.Annotations[k.name] = strconv.Itoa(1 + g.random.IntN(1000))
		case labels[k.name] == "":
			labels[k.name] = strconv.Itoa(1 + g.random.IntN(5))
		}
	}
	return meta
}

func (g generator) node(i int) *corev1.Node {
	name, cores, gibPerCore := fmt.Sprint("node-", i), int64(16)<<g.random.IntN(3), int64(4)<<g.random.IntN(2)
	room := amounts(1000*cores, cores*gibPerCore<<10)
	room[corev1.ResourcePods] = *resource.NewQuantity(110, resource.DecimalSI)
	return &corev1.Node{
		ObjectMeta: g.meta("node", name, map[string]string{
			corev1.LabelHostname:           name,
			corev1.LabelTopologyZone:       fmt.Sprint("zone-", i%3),
			corev1.LabelInstanceTypeStable: fmt.Sprint("type-", cores, "-", gibPerCore),
		}),
		Status: corev1.NodeStatus{
			Allocatable: room, Capacity: room,
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: fmt.Sprintf("v%s.%d", kubeversion.Default, i%3)},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func (g generator) pod(name string, milliCPU int64) *corev1.Pod {
	app := g.random.IntN(apps)
	appName, team := fmt.Sprint("app-", app), fmt.Sprint("team-", app%teams)
	mebibytes := milliCPU + g.random.Int64N(3*milliCPU)
	pod := &corev1.Pod{
		ObjectMeta: g.meta("pod", name, map[string]string{"app": appName, "team": team}),
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name: "main", Image: "example.com/" + appName + ":1",
			Resources: corev1.ResourceRequirements{Requests: amounts(milliCPU, mebibytes), Limits: amounts(2*milliCPU, mebibytes)},
		}}},
	}
	pod.Namespace = team
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: appName, UID: types.UID(appName), Controller: new(true)},
	}
	return pod
}

func amounts(milliCPU, mebibytes int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(milliCPU, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(mebibytes<<20, resource.BinarySI),
	}
}
