package simulate

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/decision"
	"github.com/policyscheduler/policy-scheduler/internal/loop"
)

// Explanation is every policy's verdict on every node, for one pod.
type Explanation struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Bound     *Bound `json:"bound,omitempty"`
	// Held says what keeps the pod from any node, whatever the policies say.
	Held string `json:"held,omitempty"`
	// Nominated is the node where room is held for the pod.
	Nominated string `json:"nominated,omitempty"`
	// Gang adds to what the evaluator knows of the pod's gang.
	Gang *Gang `json:"gang,omitempty"`
	// Line is the place of a pending pod, or of its gang, among those that wait.
	Line *Line `json:"line,omitempty"`
	// Evictions would make room for the pod or, if it waits for one, for its gang.
	Evictions []Eviction `json:"evictions,omitempty"`
	// Pools says which new nodes would take a pod that no node does.
	Pools []PoolVerdict `json:"pools,omitempty"`
	// Move is set if a policy wants the pod, which is running, off its node.
	Move *evaluator.MoveOutlook `json:"move,omitempty"`
	// Room has the moves that would make room for a pending pod or its gang. They take the place of evictions.
	Room []Move `json:"room,omitempty"`
	// Tied counts the nodes with the highest total.
	Tied   int               `json:"tied"`
	Audits []evaluator.Audit `json:"audits,omitempty"`
	evaluator.Explanation
	Usage []Usage `json:"-"`
}

// Gang is the state of a pod's gang. Placed leaves out the pod itself.
type Gang struct {
	evaluator.Gang
	// Waits tells that the gang keeps the pod from a node for now. Message then says why.
	Waits bool `json:"waits"`
	// Chosen is the domain that the gang would take or wait for, such as "rack=a".
	Chosen string `json:"chosen,omitempty"`
	// HeldNode is where room would be held for the pod.
	HeldNode string `json:"heldNode,omitempty"`
}

// Line is a place in the queue. A gang that has yet to start takes one place.
type Line struct {
	Place int `json:"place"` // 1 for the first
	Of    int `json:"of"`
}

// Bound is where a pod already is.
type Bound struct {
	Node string `json:"node"`
	// Revision is empty unless this scheduler bound the pod.
	Revision string `json:"revision,omitempty"`
	// Decision is what the pod's annotation says of the bind. DecisionError tells why that cannot be read.
	Decision      *decision.Record `json:"decision,omitempty"`
	DecisionError string           `json:"decisionError,omitempty"`
}

func boundOf(pod *corev1.Pod) *Bound {
	bound := &Bound{Node: pod.Spec.NodeName, Revision: pod.Annotations[loop.RevisionAnnotation]}
	text, recorded := pod.Annotations[evaluator.DecisionAnnotation]
	if !recorded {
		return bound
	}
	var err error
	bound.Decision, err = decision.Parse(text)
	if err != nil {
		bound.DecisionError = err.Error()
	}
	return bound
}

// Explain judges a pod as if it were the next to be placed. A bound pod first
// gives back its room and its devices, and keeps its node in a tie.
func (w World) Explain(ctx context.Context, pod *corev1.Pod) *Explanation {
	w.Options.Print = true
	r := w.newRun(nil)
	state := r.cluster.State()
	usage := usageBefore(state)
	r.unbind(pod)
	e := r.newEvaluator(w.Policies)
	fresh := unplaced(pod)
	x := explain(ctx, e, fresh, pod.Spec.NodeName)
	if x.Nominated = state.Nomination(evaluator.PodID(pod)); x.Nominated != "" && x.Nominated == x.Winner {
		x.Tied = 1
	}
	if pod.Spec.NodeName != "" {
		x.Bound, x.Move = boundOf(pod), w.explainMove(ctx, pod)
	} else {
		x.Line = r.placeInLine(ctx, e, pod)
	}
	if x.Gang != nil && x.Gang.Together {
		r.explainGang(ctx, e, fresh, x)
	} else {
		r.evict(pod, x.Preemption)
	}
	if x.Winner == "" {
		x.Pools = r.reviewPools(ctx, e, fresh, x.Gang)
	}
	for _, eviction := range r.cluster.Evictions() {
		x.Evictions = append(x.Evictions, evictionOf(eviction))
	}
	if x.Winner != "" {
		state.Assume(fresh, x.Winner)
	} else {
		state.Set(pod)
		if x.Room = w.explainRoom(ctx, pod, x.Gang); x.Room != nil {
			x.Evictions, x.Preemption = nil, nil
		}
	}
	usageAfter(state, usage)
	x.Usage = usage
	return x
}

// explain asks about a pending pod by itself. A tie goes to the preferred node.
func explain(ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod, prefer string) *Explanation {
	x := &Explanation{Namespace: pod.Namespace, Name: pod.Name, Held: heldBack(pod)}
	x.Explanation = e.ExplainPreferring(ctx, pod, prefer)
	x.Audits = x.Explanation.Audits
	x.countTies()
	if gang := x.Explanation.Gang; gang != nil {
		x.Gang = &Gang{Gang: *gang}
	}
	return x
}

// countTies counts the feasible nodes with the winner's total. A winner that was not chosen by its total has no rival.
func (x *Explanation) countTies() {
	at := slices.IndexFunc(x.Nodes, func(node evaluator.NodeVerdict) bool { return node.Name == x.Winner })
	if at < 0 {
		return
	}
	for _, node := range x.Nodes {
		if node.Feasible && node.Total > x.Nodes[at].Total {
			x.Tied = 1
			return
		}
		if node.Feasible && node.Total == x.Nodes[at].Total {
			x.Tied++
		}
	}
}

// placeInLine returns nil for a pod that waits alone, or that has no turn yet.
func (r *run) placeInLine(ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod) *Line {
	pending := slices.DeleteFunc(podsOf(r.Objects), func(other *corev1.Pod) bool {
		return !needsNode(other) || heldBack(other) != "" || other.Spec.SchedulerName != pod.Spec.SchedulerName
	})
	place, turns := loop.PlaceInLine(ctx, e, pod, pending, r.cluster.Now())
	if place == 0 || turns < 2 {
		return nil
	}
	return &Line{place, turns}
}

// unbind removes a pod from the cluster unless it is pending, in which case it keeps its nomination and its claims.
func (r *run) unbind(pod *corev1.Pod) {
	if !needsNode(pod) {
		r.cluster.Delete(pod)
		r.cluster.Sync()
	}
}

// evict carries out a preemption, which may be nil, to learn what it does to the budgets.
// The loop's state, which the explanation describes, does not hear of it.
func (r *run) evict(pod *corev1.Pod, p *evaluator.Preemption) {
	if p == nil {
		return
	}
	for i, victim := range p.Victims {
		r.cluster.Evict(victim, pod, p.Node, p.Causes[i])
	}
}

// pendingMembers returns a pod, and then the other pending members of its gang.
func (r *run) pendingMembers(ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod, key string) []*corev1.Pod {
	members := []*corev1.Pod{pod}
	for _, other := range podsOf(r.Objects) {
		if other.Namespace != pod.Namespace || other.Name == pod.Name || !needsNode(other) || heldBack(other) != "" {
			continue
		}
		if gang, _ := e.GangOf(ctx, other); gang != nil && gang.Key() == key {
			members = append(members, other)
		}
	}
	return members
}

// explainGang tries the pod together with the other pending members of its gang.
func (r *run) explainGang(ctx context.Context, e *evaluator.Evaluator, pod *corev1.Pod, x *Explanation) {
	members := r.pendingMembers(ctx, e, pod, x.Gang.Key())
	d := e.DecideGang(ctx, members, map[types.UID]string{evaluator.PodID(pod): x.Winner})
	x.Gang.Chosen = d.Domain
	switch d.Outcome {
	case evaluator.GangStale:
		return
	case evaluator.GangStarts:
		if own := d.Members[0]; own.Node != "" {
			if own.Node != x.Winner { // it need not have the highest total
				x.Winner, x.Tied, x.DeviceScores = own.Node, 1, nil
			}
			x.Message, x.Audits, x.Devices = "", own.Audits, own.Reservation.AllocatedDevices()
		}
		if d.Domain != "" {
			x.Tied = 1 // nodes of other domains are no rivals, whatever their totals
		}
		return
	case evaluator.GangHolds:
		if own := d.Promises[0]; own != nil {
			x.Gang.HeldNode = own.Node
		}
	}
	x.Gang.Waits, x.Message = true, d.Message
	x.Winner, x.Tied, x.Devices, x.DeviceScores = "", 0, nil, nil
	for i, member := range d.Members {
		r.evict(members[i], member.Preemption)
	}
}

// Input returns the document that a policy sees for one node when Explain asks it.
func (w World) Input(ctx context.Context, pod *corev1.Pod, node, policy string) ([]byte, error) {
	r := w.newRun(nil)
	r.unbind(pod)
	return r.newEvaluator(w.Policies).Input(ctx, unplaced(pod), node, policy)
}
