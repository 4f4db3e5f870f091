package engine

import (
	"context"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// roster counts the placed members of one policy's gangs in one namespace.
// It catches up with the changed nodes when next used.
type roster struct {
	onNode  map[int32][]string // the gang's name, for each member on a node
	members map[string]int     // by the gang's name
	synced  cluster.Stamp
	minute  int64 // when it was made; it is rebuilt each minute, in case an owner or an annotation has changed
}

func (r *roster) bytes() int { return 256 + 128*len(r.onNode) }

func (r *roster) add(slot int32, gang string) {
	r.onNode[slot] = append(r.onNode[slot], gang)
	r.members[gang]++
}

func (r *roster) forgetNode(slot int32) {
	for _, gang := range r.onNode[slot] {
		r.members[gang]--
		if r.members[gang] == 0 {
			delete(r.members, gang)
		}
	}
	delete(r.onNode, slot)
}

// placedMembers counts the gang's pods that are on nodes and are not leaving.
func (e *Engine) placedMembers(ctx context.Context, gang *Gang, definer *link.Policy) int {
	key := rosterKey(gang.Namespace, definer)
	minute := cluster.Minute(e.opts.Now())
	r, known := e.rosters.Get(key)
	if !known || r.minute != minute {
		r = &roster{onNode: map[int32][]string{}, members: map[string]int{}, minute: minute}
		defer e.rosters.Put(key, r) // once it is filled, so that it is weighed right
	}
	for _, slot := range e.state.ChangedNodes(nil, r.synced) {
		r.forgetNode(slot)
		if !e.state.Exists(slot) {
			continue
		}
		for _, pod := range e.state.PodsOn(slot) {
			if pod.Namespace != gang.Namespace || pod.Terminating || pod.Preempted {
				continue
			}
			if name, member := e.gangNameOf(ctx, definer, pod); member {
				r.add(slot, name)
			}
		}
	}
	r.synced = e.state.Stamp()
	return r.members[gang.Name]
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
