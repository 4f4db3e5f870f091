package simulate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// Moves asks for running pods to be placed again. Each keeps its name, and stands for the replacement that its controller would make.
type Moves struct {
	// Drain names nodes to remove.
	Drain []string
	// Repack moves every pod that can move, from all nodes.
	Repack bool
}

// Drain is what removing nodes does, besides moving pods.
type Drain struct {
	Nodes []string `json:"nodes"`
	// Moved counts the pods that are placed again, and Dropped the DaemonSet and static pods, which go with their nodes.
	Moved   int       `json:"moved"`
	Dropped int       `json:"dropped"`
	Lost    []LostPod `json:"lost"`
	// Budgets are those that do not allow all their pods on these nodes to go at once.
	Budgets []Budget `json:"budgets"`
}

// LostPod is a pod that nothing would replace on another node.
type LostPod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Message   string `json:"message"`
}

// Repack counts the running pods of the nodes that are not drained.
type Repack struct {
	// Moved counts those that are placed afresh, and Unmovable those that stay and keep their node in use.
	Moved     int `json:"moved"`
	Unmovable int `json:"unmovable"`
}

// SelectNodes returns the names of the nodes that a selector matches. It is an error if there are none.
func (w World) SelectNodes(selector labels.Selector) ([]string, error) {
	nodes := objectsOf[*corev1.Node](w.Objects)
	var names []string
	for _, node := range nodes {
		if selector.Matches(labels.Set(node.Labels)) {
			names = append(names, node.Name)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("none of the %d nodes has labels that match %q", len(nodes), selector)
	}
	return names, nil
}

// mover edits a cluster's objects as the kubelets and controllers would once pods have left their nodes. It changes no object in place.
type mover struct {
	Moves
	objects []runtime.Object
	nodes   []*corev1.Node
	drained map[string]bool // has every node's name
	volumes volumes
	// namesNode holds the workloads whose template has a nodeName.
	namesNode map[inventory.Key]bool

	// edits holds what takes an object's place; nil if nothing does.
	edits map[runtime.Object]runtime.Object
	// left holds the pods that have moved or gone, and from the earlier node of those that have moved.
	left     map[types.UID]bool
	from     map[types.UID]string
	detached map[string]bool                        // the names of those pods' volumes
	inUse    map[*corev1.PersistentVolumeClaim]bool // the claims that those pods had mounted
	evicted  []*corev1.Pod                          // the pods that a drain has to evict

	drain  Drain
	repack Repack
}

// plan decides what becomes of each pod.
func (moves Moves) plan(objects []runtime.Object) *mover {
	m := &mover{
		Moves: moves, objects: objects, nodes: objectsOf[*corev1.Node](objects), volumes: newVolumes(objects),
		drained: map[string]bool{}, namesNode: map[inventory.Key]bool{}, edits: map[runtime.Object]runtime.Object{},
		left: map[types.UID]bool{}, from: map[types.UID]string{}, detached: map[string]bool{},
		inUse: map[*corev1.PersistentVolumeClaim]bool{},
		drain: Drain{Nodes: slices.Compact(slices.Sorted(slices.Values(moves.Drain))), Lost: []LostPod{}},
	}
	for _, node := range m.nodes {
		m.drained[node.Name] = false
	}
	for _, name := range moves.Drain {
		m.drained[name] = true
	}
	for _, object := range objects {
		o := object.(inventory.Object)
		workload, isWorkload := apiserver.AsWorkload(o)
		if isWorkload && workload.Template != nil && workload.Template.Spec.NodeName != "" {
			m.namesNode[inventory.Key{Kind: inventory.KindOf(o).Kind, Namespace: o.GetNamespace(), Name: o.GetName()}] = true
		}
	}
	for _, pod := range podsOf(objects) {
		drained, nodeExists := m.drained[pod.Spec.NodeName]
		switch {
		case needsNode(pod):
			m.planPending(pod)
		case drained:
			m.planDrained(pod)
		case m.Repack && nodeExists:
			m.planRepacked(pod)
		}
	}
	return m
}

func (m *mover) planPending(pod *corev1.Pod) {
	switch nominated := pod.Status.NominatedNodeName; {
	case m.drained[daemonNode(pod)] && !isCopy(pod):
		m.drain.Dropped++
		m.remove(pod)
	case m.drained[nominated], m.Repack && nominated != "":
		fresh := *pod
		fresh.Status.NominatedNodeName = ""
		m.edits[pod] = &fresh
	}
}

func (m *mover) planDrained(pod *corev1.Pod) {
	if !isRunning(pod) {
		m.remove(pod)
		return
	}
	if belongsToNode(pod) {
		m.drain.Dropped++
		m.remove(pod)
		return
	}
	m.evicted = append(m.evicted, pod)
	if why := m.whyNotReplaced(pod); why != "" {
		m.drain.Lost = append(m.drain.Lost, LostPod{Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Message: why})
		m.remove(pod)
		return
	}
	m.drain.Moved++
	m.move(pod)
}

func (m *mover) planRepacked(pod *corev1.Pod) {
	switch {
	case evaluator.Finished(pod), belongsToNode(pod):
	case pod.DeletionTimestamp != nil:
		m.remove(pod)
	case m.whyNotReplaced(pod) != "", m.volumes.tieToNode(pod, m.nodes):
		m.repack.Unmovable++
	default:
		m.repack.Moved++
		m.move(pod)
	}
}

// whyNotReplaced is empty if the pod's controller would make another that the scheduler places.
func (m *mover) whyNotReplaced(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case owner == nil:
		return "it has no controller"
	case m.namesNode[inventory.OwnerKey(pod, owner)]:
		return fmt.Sprintf("the template of %s %s sets nodeName", owner.Kind, owner.Name)
	}
	return ""
}

func (m *mover) move(pod *corev1.Pod) {
	m.remove(pod)
	m.edits[pod] = unplaced(pod)
	m.from[evaluator.PodID(pod)] = pod.Spec.NodeName
}

func (m *mover) remove(pod *corev1.Pod) {
	m.edits[pod] = nil
	m.left[evaluator.PodID(pod)] = true
	lasting, ephemerals := m.volumes.claimsOf(pod)
	for _, claim := range slices.Concat(lasting, ephemerals) {
		m.detached[claim.Spec.VolumeName] = true
		m.inUse[claim] = m.inUse[claim] || isRunning(pod)
	}
	for _, claim := range ephemerals {
		m.renew(claim)
	}
}

// renew makes an ephemeral claim look like the one that a replacement of its pod would get.
func (m *mover) renew(claim *corev1.PersistentVolumeClaim) {
	volume := m.volumes.volumeOf(claim)
	delayed := m.volumes.waitsForConsumer(claim)
	if delayed {
		m.edits[claim] = unbound(claim)
	}
	if volume == nil {
		return
	}
	provisioned := metav1.HasAnnotation(volume.ObjectMeta, volumehelpers.AnnDynamicallyProvisioned)
	switch {
	case delayed && provisioned, delayed && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain:
		m.edits[volume] = nil
	case delayed:
		m.edits[volume] = unclaimed(volume)
	case provisioned:
		// The new volume is made before the pod is placed, and nobody can know where.
		anywhere := *volume
		anywhere.Spec.NodeAffinity = nil
		m.edits[volume] = &anywhere
	}
}

// apply returns the objects as they are when the pods have left, and before any is placed again.
func (m *mover) apply() []runtime.Object {
	devices := newDeviceClaims(m.objects)
	objects := make([]runtime.Object, 0, len(m.objects))
	for _, object := range m.objects {
		edited, planned := m.edits[object]
		if !planned {
			edited = m.followPods(object, devices)
		}
		if edited != nil {
			objects = append(objects, edited)
		}
	}
	return objects
}

// followPods returns what becomes of an object when the pods and the drained nodes have gone, or nil if it goes too.
func (m *mover) followPods(object runtime.Object, devices deviceClaims) runtime.Object {
	switch o := object.(type) {
	case *corev1.Node:
		if m.drained[o.Name] {
			return nil
		}
	case *storagev1.VolumeAttachment:
		// A pod that stays, and shares the volume, still counts it towards its node's limit.
		volume := o.Spec.Source.PersistentVolumeName
		if m.drained[o.Spec.NodeName] || volume != nil && m.detached[*volume] {
			return nil
		}
	case *corev1.PersistentVolumeClaim:
		if m.awaitsDrainedNode(o) {
			return unbound(o)
		}
	case *resourcev1.ResourceClaim:
		released := devices.release(o, func(user types.UID) bool { return m.left[user] })
		if released == nil {
			return nil
		}
		return released
	}
	return object
}

// report adds the moves to a result that has its outcomes.
func (m *mover) report(result *Result) {
	for i := range result.Outcomes {
		outcome := &result.Outcomes[i]
		outcome.From = m.from[evaluator.PodID(outcome.Pod)]
	}
	if len(m.Drain) > 0 {
		m.drain.Budgets = m.budgets(result.Outcomes)
		result.Drain = &m.drain
	}
	if m.Repack {
		result.Repack = &m.repack
	}
}

// awaitsDrainedNode reports whether a claim's volume is yet to be made for a node that is removed.
// The claim of a running pod is like that only in files written by hand, where it stands for a volume on that node.
func (m *mover) awaitsDrainedNode(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && m.drained[claim.Annotations[volumehelpers.AnnSelectedNode]] && !m.inUse[claim]
}

// daemonNode returns the node that a DaemonSet made a pod for, or else "".
func daemonNode(pod *corev1.Pod) string {
	if !controlledBy("DaemonSet", pod) || pod.Spec.Affinity == nil || pod.Spec.Affinity.NodeAffinity == nil {
		return ""
	}
	required := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil {
		return ""
	}
	for _, term := range required.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

// selectsAnother reports whether a selector matches any node but the named one.
func selectsAnother(selector *corev1.NodeSelector, nodes []*corev1.Node, name string) bool {
	compiled := nodeaffinity.NewLazyErrorNodeSelector(selector)
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool {
		matches, _ := compiled.Match(node) // a term that does not parse matches nothing
		return matches && node.Name != name
	})
}
