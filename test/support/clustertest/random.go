package clustertest

import (
	"fmt"
	"math/rand/v2"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Random makes objects from few values, so that they often meet.
type Random struct {
	*rand.Rand
	// Nodes is how many node names there are.
	Nodes  int
	serial int
}

// NewRandom returns a generator that gives the same objects for the same seed.
func NewRandom(seed uint64, nodes int) *Random {
	return &Random{Rand: rand.New(rand.NewPCG(seed, 7)), Nodes: nodes}
}

func pick[T any](r *Random, from ...T) T { return from[r.IntN(len(from))] }

func (r *Random) chance(percent int) bool { return r.IntN(100) < percent }

// NodeName returns the name of a node that may exist.
func (r *Random) NodeName() string { return fmt.Sprint("n", r.IntN(r.Nodes)) }

func (r *Random) topologyKey() string { return pick(r, "zone", "disk", corev1.LabelHostname) }

// Node returns a node under one of the names.
func (r *Random) Node() *corev1.Node {
	node := Node(r.NodeName(), pick(r, "", "zone=a", "zone=b", "zone=c")+pick(r, "", " disk=ssd", " disk=hdd")+pick(r, "", " pool=spot", " pool=a"))
	node.Status.Allocatable = Resources(pick(r, "cpu=2", "cpu=4", "cpu=7910m") + pick(r, " memory=4Gi", " memory=8G") +
		pick(r, " pods=3", " pods=110", " pods=110") + pick(r, "", " example.com/gpu=2"))
	node.Spec.Unschedulable = r.chance(5)
	if r.chance(5) {
		node.Labels["policy-scheduler/dedicated"] = "cronjob"
	}
	if r.chance(25) {
		effect := pick(r, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule)
		node.Spec.Taints = []corev1.Taint{{Key: pick(r, "a", "b", "gpu"), Effect: effect}}
	}
	if r.chance(30) {
		node.Status.Images = []corev1.ContainerImage{{Names: []string{pick(r, "pause:latest", "big:1")}, SizeBytes: 900 << 20}}
	}
	return node
}

// Pod returns a new unbound pod.
func (r *Random) Pod() *corev1.Pod {
	r.serial++
	pod := Pod(fmt.Sprint("p", r.serial),
		pick(r, "", "app=a", "app=b", "app=web")+pick(r, "", " tier=db", " tier=web")+pick(r, "", " key=zone", " key=disk", " key=kubernetes.io/hostname"),
		pick(r, "", "cpu=100m", "cpu=1", "cpu=1500m")+pick(r, "", " memory=1Gi", " memory=3G")+pick(r, "", "", "", " example.com/gpu=1"))
	pod.Namespace = pick(r, "default", "default", "other")
	pod.Spec.Priority = new(pick[int32](r, 0, 0, 10, 100))
	container := &pod.Spec.Containers[0]
	container.Image = pick(r, "pause", "big:1")
	if r.chance(3) {
		container.Resources.Requests = Resources("memory=5E")
	}
	if r.chance(15) {
		container.Ports = []corev1.ContainerPort{{HostPort: pick[int32](r, 80, 443), HostIP: pick(r, "", "127.0.0.1")}}
	}
	if r.chance(30) {
		pod.OwnerReferences = Controller("batch/v1", "Job", pick(r, "job-1", "job-2"))
	}
	if r.chance(30) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: pick(r, "", "a", "gpu"), Operator: corev1.TolerationOpExists}}
	}
	if r.chance(20) {
		pod.Spec.NodeSelector = Labels(pick(r, "disk=ssd", "zone=a"))
	}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: r.nodeAffinity()}
	r.addTopology(pod)
	r.addStorage(pod)
	return pod
}

func (r *Random) nodeAffinity() *corev1.NodeAffinity {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{
		Key: r.topologyKey(), Operator: pick(r, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: []string{"a", "ssd", "n1"},
	}}}
	switch r.IntN(12) {
	case 0:
		return &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 5, Preference: term}}}
	case 1:
		term = corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{
			Key: "metadata.name", Operator: pick(r, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn), Values: []string{r.NodeName()},
		}}}
		fallthrough
	case 2:
		return &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}}
	}
	return nil
}

func (r *Random) addTopology(pod *corev1.Pod) {
	terms := func() (required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for r.chance(12) {
			required = append(required, r.AffinityTerm())
		}
		for r.chance(12) {
			preferred = append(preferred, corev1.WeightedPodAffinityTerm{Weight: 1 + r.Int32N(100), PodAffinityTerm: r.AffinityTerm()})
		}
		return required, preferred
	}
	likes, avoids := &corev1.PodAffinity{}, &corev1.PodAntiAffinity{}
	likes.RequiredDuringSchedulingIgnoredDuringExecution, likes.PreferredDuringSchedulingIgnoredDuringExecution = terms()
	avoids.RequiredDuringSchedulingIgnoredDuringExecution, avoids.PreferredDuringSchedulingIgnoredDuringExecution = terms()
	pod.Spec.Affinity.PodAffinity, pod.Spec.Affinity.PodAntiAffinity = likes, avoids
	if r.chance(25) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: r.topologyKey(), LabelSelector: r.selector(), WhenUnsatisfiable: pick(r, corev1.DoNotSchedule, corev1.ScheduleAnyway),
		}}
	}
}

func (r *Random) selector() *metav1.LabelSelector {
	if r.chance(60) {
		return &metav1.LabelSelector{MatchLabels: Labels(pick(r, "", "app=a", "app=web", "app=b tier=db"))}
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
		Key: "app", Operator: pick(r, metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn), Values: []string{"a", "b"},
	}}}
}

// AffinityTerm returns a term that selects pods, in the pod's own namespace or in others.
func (r *Random) AffinityTerm() corev1.PodAffinityTerm {
	term := corev1.PodAffinityTerm{LabelSelector: r.selector()}
	if r.chance(20) {
		term.Namespaces = []string{"default", "other"}
	}
	if r.chance(20) {
		term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: Labels(pick(r, "", "team=blue"))}
	}
	term.TopologyKey = r.topologyKey()
	return term
}

// other returns an object that is neither a node nor a pod.
func (r *Random) other() runtime.Object {
	switch name := pick(r, "job-1", "job-2"); r.IntN(3) {
	case 0:
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pick(r, "default", "other"), Labels: Labels(pick(r, "", "team=blue"))}}
	case 1:
		selector := Labels(pick(r, "app=a", "tier=web"))
		return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "default"}, Spec: corev1.ServiceSpec{Selector: selector}}
	default:
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
		if r.chance(60) {
			job.OwnerReferences = Controller("batch/v1", "CronJob", "nightly")
		}
		return job
	}
}
