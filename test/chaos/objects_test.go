package chaos

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	namespace          = metav1.NamespaceDefault
	ourName            = "policy-scheduler"
	revisionAnnotation = "policy-scheduler/revision"
	gangLabel          = "policy-scheduler/gang"
	gangSize           = 4
	maxSkew            = 2

	brokenPolicy = "package scheduler.pools\n\ndeny contains \"x\" if no_such_function(1)\n"
)

var pools = []string{"red", "green", "blue"}

// policyClosing is the user's policy: it keeps guarded pods out of one pool.
func policyClosing(pool string) string {
	return fmt.Sprintf(`package scheduler.pools

applies if input.pod.metadata.labels.guarded == "true"

deny contains "node(s) were in a closed pool" if input.node.metadata.labels.pool == %q
`, pool)
}

// room is an amount of millicores, mebibytes and pods.
type room struct{ cpu, memory, pods int64 }

func (r room) plus(o room) room { return room{r.cpu + o.cpu, r.memory + o.memory, r.pods + o.pods} }

func (r room) within(o room) bool { return r.cpu <= o.cpu && r.memory <= o.memory && r.pods <= o.pods }

func (r room) list() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(r.cpu, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(r.memory<<20, resource.BinarySI),
	}
}

func requestOf(pod *corev1.Pod) room {
	requests := pod.Spec.Containers[0].Resources.Requests
	return room{requests.Cpu().MilliValue(), requests.Memory().Value() >> 20, 1}
}

// A node's name fixes its size, zone and pool, so a bind can be judged even after the node has gone.
func nodeName(i int) string { return "node-" + strconv.Itoa(i) }

func numberOf(name string) int {
	i, _ := strconv.Atoi(strings.Split(name+"-", "-")[1]) // 0 for a name without a number
	return i
}

func capacityOf(node string) room {
	return []room{{4000, 8192, 8}, {6000, 8192, 10}}[numberOf(node)%2]
}

func poolOf(node string) string { return pools[numberOf(node)%3] }

func zoneOf(node string) string { return "zone-" + strconv.Itoa(numberOf(node)/2%3) }

func newNode(name string) *corev1.Node {
	size := capacityOf(name).list()
	size[corev1.ResourcePods] = *resource.NewQuantity(capacityOf(name).pods, resource.DecimalSI)
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			corev1.LabelHostname: name, corev1.LabelTopologyZone: zoneOf(name), "pool": poolOf(name),
		}},
		Status: corev1.NodeStatus{Capacity: size, Allocatable: size},
	}
}

func newPod(name string, size room) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{}, Annotations: map[string]string{}},
		Spec: corev1.PodSpec{
			SchedulerName: ourName,
			Containers:    []corev1.Container{{Name: "main", Image: "none", Resources: corev1.ResourceRequirements{Requests: size.list()}}},
		},
	}
}

// filling returns a pod that needs all of one node, cordoned or not.
func filling(name, node string) *corev1.Pod {
	pod := newPod(name, capacityOf(node))
	pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return pod
}

func newGang(number int) (members []*corev1.Pod) {
	name := fmt.Sprintf("gang-%d", number)
	for i := range gangSize {
		pod := newPod(fmt.Sprintf("%s-%d", name, i), room{cpu: 750, memory: 512})
		pod.Labels[gangLabel], pod.Annotations["policy-scheduler/gang-min"] = name, strconv.Itoa(gangSize)
		pod.Spec.PriorityClassName = "gang"
		members = append(members, pod)
	}
	return members
}

// randomPods returns one pod or one gang. With rival set, two thirds of the plain pods are kube-scheduler's.
func randomPods(random *rand.Rand, number int, rival bool) []*corev1.Pod {
	pod := newPod(fmt.Sprintf("pod-%d", number), room{cpu: 250 * (1 + random.Int64N(6)), memory: 256 << random.IntN(4)})
	selector := func(key, value string) *metav1.LabelSelector {
		pod.Labels[key] = value
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
	}
	switch kind := random.IntN(100); {
	case kind < 4:
		return newGang(number)
	case kind < 12:
		pod = newPod(pod.Name, room{cpu: 2000, memory: 1024})
		pod.Spec.PriorityClassName = "urgent"
	case kind < 22:
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: maxSkew, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector("spread", "true"),
		}}
	case kind < 32:
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: corev1.LabelHostname, LabelSelector: selector("apart", strconv.Itoa(random.IntN(2))),
			}},
		}}
	case kind < 42:
		withDevice(pod)
	case kind < 50:
		return []*corev1.Pod{withVolume(pod)}
	case kind < 85 && rival:
		pod.Spec.SchedulerName = corev1.DefaultSchedulerName
		return []*corev1.Pod{pod}
	}
	pod.Labels["guarded"] = strconv.FormatBool(random.IntN(3) == 0)
	return []*corev1.Pod{pod}
}
