package roster

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// namespace records how far the index has all pods of one namespace.
type namespace struct {
	synced   cluster.Stamp
	contexts cluster.Contexts

	// The pods that have succeeded take no room, but count towards their gangs.
	succeeded        map[types.UID]*succeeded
	succeededOf      map[string]map[*succeeded]struct{} // by the gang's key
	succeededVersion uint64
}

type succeeded struct {
	gang     *Membership // nil if it is in none
	node     string
	workload string // see cluster.State.Workload
}

// complete gives every pod of a namespace an entry.
func (x *Index) complete(name string) *namespace {
	if changes := x.state.Contexts().Namespaces; changes != x.namespacesAt { // some may be gone
		x.namespacesAt = changes
		clear(x.namespaces)
	}
	n := x.namespaces[name]
	if n == nil {
		n = &namespace{succeeded: map[types.UID]*succeeded{}, succeededOf: map[string]map[*succeeded]struct{}{}}
		x.namespaces[name] = n
	}
	if now := x.contexts(x.gangReads); now != n.contexts {
		n.contexts, n.synced = now, cluster.Stamp{}
	}

	x.prune()
	for _, slot := range x.state.ChangedNodes(nil, n.synced) {
		if !x.state.Exists(slot) {
			continue
		}
		for _, pod := range x.state.PodsOn(slot) {
			if pod.Namespace == name {
				x.Of(pod)
			}
		}
	}
	n.synced = x.state.Stamp()
	x.syncSucceeded(n, name)
	return n
}

func (x *Index) syncSucceeded(n *namespace, name string) {
	pods, version := x.state.Succeeded.In(name)
	if version == n.succeededVersion {
		return
	}
	n.succeededVersion = version
	clear(x.counted)
	for uid, known := range n.succeeded {
		if pods[uid] != nil {
			continue
		}
		delete(n.succeeded, uid)
		if known.gang != nil {
			lookup.Remove(n.succeededOf, known.gang.Key, known)
		}
	}
	for uid, object := range pods {
		if n.succeeded[uid] != nil {
			continue
		}
		pod := cluster.NewSubject(object).Pod()
		found := &succeeded{gang: x.ask(pod).Gang, node: object.Spec.NodeName, workload: x.state.Owners.Workload(pod)}
		n.succeeded[uid] = found
		if found.gang != nil {
			lookup.Add(n.succeededOf, found.gang.Key, found)
		}
	}
}

// failureIn returns the failure, if there is one, for a pod of the namespace that is not leaving. Of several it takes
// the first by name.
func (x *Index) failureIn(name string) (first *Failure) {
	for _, e := range slices.Collect(maps.Keys(x.failed)) {
		if e.Pod.Namespace != name || leaving(e.Pod) {
			continue
		}
		if failure := x.Of(e.Pod).Failure; failure != nil && (first == nil || failure.Pod.Name < first.Pod.Name) {
			first = failure
		}
	}
	return first
}

func leaving(pod *cluster.Pod) bool { return pod.Terminating || pod.Preempted }
