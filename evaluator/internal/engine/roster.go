package engine

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// roster lists the placed members of one policy's gangs in one namespace.
// It catches up with the changes when next used.
type roster struct {
	onNode  map[int32][]rosterEntry
	running map[string]map[types.UID]int32 // by the gang's name and the member, its node
	synced  cluster.Stamp
	minute  int64 // when it was made; it is rebuilt each minute, in case an owner or an annotation has changed

	gangOfSucceeded  map[types.UID]string // for every succeeded pod; "" if it is in no gang
	succeeded        map[string]map[types.UID]succeededMember
	succeededVersion uint64
}

type rosterEntry struct {
	gang string
	uid  types.UID
}

type succeededMember struct {
	node     string
	workload string // see cluster.State.Workload
}

func newRoster(minute int64) *roster {
	return &roster{
		onNode:          map[int32][]rosterEntry{},
		running:         map[string]map[types.UID]int32{},
		gangOfSucceeded: map[types.UID]string{},
		succeeded:       map[string]map[types.UID]succeededMember{},
		minute:          minute,
	}
}

func (r *roster) bytes() int { return 512 + 192*len(r.onNode) + 64*len(r.gangOfSucceeded) }

func addMember[V any](gangs map[string]map[types.UID]V, gang string, uid types.UID, value V) {
	if gangs[gang] == nil {
		gangs[gang] = map[types.UID]V{}
	}
	gangs[gang][uid] = value
}

func removeMember[V any](gangs map[string]map[types.UID]V, gang string, uid types.UID) {
	delete(gangs[gang], uid)
	if len(gangs[gang]) == 0 {
		delete(gangs, gang)
	}
}

// rosterOf returns the up-to-date roster of the gangs that definer names in a namespace.
func (e *Engine) rosterOf(ctx context.Context, namespace string, definer *link.Policy) *roster {
	key := rosterKey(namespace, definer)
	minute := cluster.Minute(e.opts.Now())
	r, known := e.rosters.Get(key)
	if !known || r.minute != minute {
		r = newRoster(minute)
		defer e.rosters.Put(key, r) // once it is filled, so that it is weighed right
	}
	e.syncRunning(ctx, r, namespace, definer)
	e.syncSucceeded(ctx, r, namespace, definer)
	return r
}

// syncRunning brings up to date the members that are on nodes and are not leaving.
func (e *Engine) syncRunning(ctx context.Context, r *roster, namespace string, definer *link.Policy) {
	changed := e.state.ChangedNodes(nil, r.synced)
	for _, slot := range changed { // all of them first, since an assumed pod may have moved between two
		for _, entry := range r.onNode[slot] {
			removeMember(r.running, entry.gang, entry.uid)
		}
		delete(r.onNode, slot)
	}
	for _, slot := range changed {
		if !e.state.Exists(slot) {
			continue
		}
		for _, pod := range e.state.PodsOn(slot) {
			if pod.Namespace != namespace || pod.Terminating || pod.Preempted {
				continue
			}
			if name, member := e.gangNameOf(ctx, definer, pod); member {
				r.onNode[slot] = append(r.onNode[slot], rosterEntry{name, pod.UID})
				addMember(r.running, name, pod.UID, slot)
			}
		}
	}
	r.synced = e.state.Stamp()
}

func (e *Engine) syncSucceeded(ctx context.Context, r *roster, namespace string, definer *link.Policy) {
	pods, version := e.state.Succeeded(namespace)
	if version == r.succeededVersion {
		return
	}
	r.succeededVersion = version
	for uid, gang := range r.gangOfSucceeded {
		if pods[uid] == nil {
			delete(r.gangOfSucceeded, uid)
			removeMember(r.succeeded, gang, uid)
		}
	}
	for uid, object := range pods {
		if _, known := r.gangOfSucceeded[uid]; known {
			continue
		}
		pod := cluster.NewSubject(object).Pod()
		name, member := e.gangNameOf(ctx, definer, pod)
		r.gangOfSucceeded[uid] = name
		if member {
			addMember(r.succeeded, name, uid, succeededMember{object.Spec.NodeName, e.state.Workload(pod)})
		}
	}
}

// countPlaced fills in what a gang has on nodes, as seen by one of its pending pods.
//
// Succeeded members count too. But once no member runs, those of another workload are
// from an earlier run under the same name, as when a CronJob's Jobs all have one label.
func (e *Engine) countPlaced(ctx context.Context, gang *gangSpec, pending *cluster.Pod) {
	r := e.rosterOf(ctx, gang.Namespace, gang.definer)
	gang.running = r.running[gang.Name]
	gang.Succeeded = 0
	gang.nodes = nil
	located := gang.confined()
	if located {
		for _, slot := range gang.running {
			gang.nodes = append(gang.nodes, slot)
		}
	}
	workload := e.state.Workload(pending)
	for _, member := range r.succeeded[gang.Name] {
		if len(gang.running) == 0 && member.workload != workload {
			continue
		}
		gang.Succeeded++
		if slot, exists := e.state.Slot(member.node); exists && located && len(gang.running) == 0 {
			gang.nodes = append(gang.nodes, slot)
		}
	}
	slices.Sort(gang.nodes)
	gang.Placed = len(gang.running) + gang.Succeeded
	gang.Domain, gang.pinned = e.commonestValue(gang.nodes, gang.Within)

	// The last member that a gang needs can go by itself, unless there is a domain to choose or room to hold.
	chooses := gang.confined() || gang.Hold
	gang.Together = gang.needed() > 1 || gang.needed() == 1 && chooses
}

// commonestValue returns the value of a label that most of these nodes have; of equals, the first by name.
func (e *Engine) commonestValue(slots []int32, label string) (commonest string, found bool) {
	times := map[string]int{}
	for _, slot := range slots {
		value, has := e.state.Label(slot, label)
		if !has {
			continue
		}
		times[value]++
		if !found || times[value] > times[commonest] || times[value] == times[commonest] && value < commonest {
			commonest = value
			found = true
		}
	}
	return commonest, found
}

// rosterKey is equal for the gangs that the same rules define in one namespace.
func rosterKey(namespace string, definer *link.Policy) []byte {
	key := []byte(namespace)
	for _, kind := range []policy.Kind{policy.Applies, policy.Gang} {
		if rule := definer.Rules[kind]; rule != nil {
			key = append(key, rule.ID[:]...)
		}
	}
	return key
}

// gangNameOf asks one policy which gang a placed pod is in.
func (e *Engine) gangNameOf(ctx context.Context, p *link.Policy, pod *cluster.Pod) (name string, member bool) {
	a := e.start(ctx, pod.Subject())
	defer a.end()
	r := &run{Policy: p}
	if !a.applies(r) {
		return "", false
	}
	verdict := a.ask(r, policy.Gang)
	return verdict.Name, verdict.Defined
}
