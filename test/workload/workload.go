// Package workload makes the clusters and pods that benchmarks run on.
package workload

import (
	"fmt"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/test/support/clustertest"
)

// HallLabel divides the nodes into 4 equal domains.
const HallLabel = "example.com/hall"

// Node is one of 8 shapes in 3 zones. A tenth are tainted.
func Node(i int) *corev1.Node {
	r := rand.New(rand.NewPCG(uint64(i), 1))
	cpu := 8 << r.IntN(4)
	node := clustertest.Node(fmt.Sprint("node-", i), fmt.Sprintf("%s=zone-%d disk=%s", corev1.LabelTopologyZone, i%3, []string{"ssd", "hdd"}[r.IntN(2)]))
	node.Status.Allocatable = clustertest.Resources(fmt.Sprintf("cpu=%d memory=%dGi pods=110", cpu, cpu*(2<<r.IntN(2))))
	node.Status.Capacity = node.Status.Allocatable
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	node.Labels[HallLabel] = fmt.Sprint("hall-", i%4)
	node.Labels["pool"] = []string{"shared", "general"}[i%2]
	node.Labels["karpenter.sh/capacity-type"] = []string{"spot", "on-demand"}[i/2%2]
	if r.IntN(10) == 0 {
		node.Spec.Taints = []corev1.Taint{{Key: "team", Value: "x", Effect: corev1.TaintEffectNoSchedule}}
	}
	return node
}

// Resident is the k-th of perNode pods on node i. Together they take up to half of the smallest node.
func Resident(i, k, perNode int) *corev1.Pod {
	r := rand.New(rand.NewPCG(uint64(i), uint64(2+k)))
	pod := sized(fmt.Sprintf("resident-%d-%d", i, k), fmt.Sprint("resident-", (i+k)%100), (100+r.IntN(4000))/perNode, (100+r.IntN(8000))/perNode)
	pod.Spec.NodeName = fmt.Sprint("node-", i)
	return pod
}

func sized(name, app string, milliCPU, mebibytes int) *corev1.Pod {
	return clustertest.Pod(name, "app="+app, fmt.Sprintf("cpu=%dm memory=%dMi", milliCPU, mebibytes))
}

// Names lists the workloads that Pod knows.
var Names = []string{"basic", "unique", "mixed", "spread", "antiaffinity", "daemonset", "pinned"}

// Pod is the i-th pending pod of a workload, in a cluster of this many nodes.
//
//	basic         all alike
//	unique        each has its own requests and labels
//	mixed         200 interleaved apps: node selectors, tolerations, zone spread, host anti-affinity, plain
//	spread        one app, spread over zones with DoNotSchedule
//	antiaffinity  apps of 500 pods, at most one on a host
//	daemonset     each is pinned to its node
//	pinned        each selects, or avoids, another node by its hostname label
//	users         mixed, with the owners and limits that make every one of UserPolicies apply
//	unfit         each has its own requests, which no node can meet
//	teams         basic, but of 50 interleaved teams
//	urgent        needs a node's Filler pods to make room
func Pod(workload string, i, nodes int) *corev1.Pod {
	name := fmt.Sprintf("pod-%07d", i)
	pod := sized(name, workload, 100, 500)
	switch n := i % 200; workload {
	case "unique":
		pod = sized(name, fmt.Sprint("job-", i), 50+i%997, 100+i%1009)
	case "mixed":
		pod = sized(name, fmt.Sprint("app-", n), 50+n*5, 128+n*7%1500)
		[]func(*corev1.Pod){selectDisk, tolerate, spread, avoid, func(*corev1.Pod) {}}[n%5](pod)
	case "users":
		pod = Pod("mixed", i, nodes)
		pod.OwnerReferences = clustertest.Controller("apps/v1", "ReplicaSet", pod.Labels["app"]+"-1")
		pod.Spec.Containers[0].Resources.Limits = pod.Spec.Containers[0].Resources.Requests
	case "unfit":
		pod = sized("unfit-"+name, fmt.Sprint("unfit-", i), 100_000+i, 100+i%1009)
	case "urgent":
		pod = sized(name, workload, 6000, 500)
		pod.Spec.PriorityClassName, pod.Spec.Priority = UrgentClass.Name, &UrgentClass.Value
	case "teams":
		pod.Labels["team"] = team(i)
	case "spread":
		spread(pod)
	case "antiaffinity":
		pod.Labels["app"] = fmt.Sprint("lonely-", i/500)
		avoid(pod)
	case "pinned":
		pin(pod, fmt.Sprint("node-", i%nodes), []corev1.NodeSelectorOperator{corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn}[i%2])
	case "daemonset":
		tolerate(pod)
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{fmt.Sprint("node-", i%nodes)}}},
			}}},
		}}
	}
	return pod
}

func team(i int) string { return fmt.Sprint("team-", i%50) }

func pin(pod *corev1.Pod, node string, operator corev1.NodeSelectorOperator) {
	tolerate(pod)
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: operator, Values: []string{node}}},
		}}},
	}}
}

func selectDisk(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"disk": "ssd"} }

func tolerate(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Key: "team", Operator: corev1.TolerationOpExists}}
}

func sameApp(pod *corev1.Pod) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": pod.Labels["app"]}}
}

func spread(pod *corev1.Pod) {
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
		TopologyKey: corev1.LabelTopologyZone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: sameApp(pod),
	}}
}

func avoid(pod *corev1.Pod) {
	pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: sameApp(pod)}},
	}}
}
