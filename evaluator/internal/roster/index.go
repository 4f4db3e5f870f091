package roster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/cluster"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/link"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/verdict"
)

// retryAfter is how long a time-out stands before the rule is asked about the pod again.
const retryAfter = time.Second

// Entry is what the policies say of one pod. It is read-only.
type Entry struct {
	Pod *cluster.Pod
	// Gang is nil if the pod is in none.
	Gang *Membership
	// Failure, if not nil, tells that Gang may be wrong.
	Failure *Failure

	slot      int32
	context   cluster.Context
	checked   cluster.Contexts // when context was last compared
	retryAt   time.Time        // set if a rule timed out
	endsBy    int64
	endsKnown bool
}

// Index is the one index of placed pods. It asks the rules about a pod when that first matters, and again once
// the pod, its owners, its namespace, its PodGroup or the rules have changed.
type Index struct {
	cache *verdict.Cache
	state *cluster.State

	rules     string           // the IDs of all rules that it asks
	gangReads cluster.Contexts // 1 for each kind of object that a gang rule reads
	anyReads  cluster.Contexts // and that any of its rules does

	entries map[types.UID]*Entry
	onNode  map[int32][]*Entry
	gangs   map[string]map[*Entry]struct{} // by key
	counted map[string]*Gang               // by key, what GangOf gave, until a member or its node changes
	failed  map[*Entry]struct{}
	pruned  cluster.Stamp
	// followed is when FollowNeighbors last looked at every entry.
	followed   cluster.Contexts
	namespaces map[string]*namespace // those of which every pod has an entry
	// namespacesAt is the count of changes to Namespace objects when that map was last cleared.
	namespacesAt uint64
}

// New returns the index for a cache's cluster and policies, and makes the cache use it.
func New(cache *verdict.Cache) *Index {
	x := &Index{cache: cache, state: cache.State}
	x.forget()
	cache.Placed = x
	return x
}

func (x *Index) forget() {
	x.entries = map[types.UID]*Entry{}
	x.onNode = map[int32][]*Entry{}
	x.gangs = map[string]map[*Entry]struct{}{}
	x.counted = map[string]*Gang{}
	x.failed = map[*Entry]struct{}{}
	x.namespaces = map[string]*namespace{}
}

// Follow must be called after the cache's rules or their data have changed.
func (x *Index) Follow() {
	id := facts.AppendBool(nil, x.cache.DescribesNeighbors)
	x.gangReads, x.anyReads = cluster.Contexts{}, cluster.Contexts{}
	for _, profile := range x.cache.Set.Profiles {
		id = facts.AppendText(id, profile.Name)
		for _, p := range profile.Policies {
			for _, kind := range []policy.Kind{policy.Applies, policy.Gang, policy.RunTime} {
				rule := p.Rules[kind]
				if rule == nil || !gives(p, policy.Gang) && !gives(p, policy.RunTime) {
					continue
				}
				id = append(facts.AppendBool(facts.AppendText(id, p.Name), p.Kept), rule.ID[:]...)
				addReads(&x.anyReads, rule)
				if kind != policy.RunTime && gives(p, policy.Gang) {
					addReads(&x.gangReads, rule)
				}
			}
		}
	}
	if string(id) == x.rules {
		return
	}
	x.rules = string(id)
	x.forget()
	if x.cache.DescribesNeighbors {
		for _, slot := range x.state.Live() {
			x.state.Touch(slot)
		}
	}
}

// Version changes when the rules that the index asks do.
func (x *Index) Version() string { return x.rules }

func addReads(to *cluster.Contexts, rule *link.Rule) {
	wants := cluster.WantsOf(rule.Pod)
	if wants.Has("owners") || wants.Has("spread_selector") {
		to.Owners = 1
	}
	if wants.Has("pod_namespace") {
		to.Namespaces = 1
	}
	if wants.Has("pod_group") {
		to.PodGroups = 1
	}
}

// contexts returns the state's counts for the kinds of object that are read.
func (x *Index) contexts(reads cluster.Contexts) cluster.Contexts {
	c := x.state.Contexts()
	return cluster.Contexts{
		Owners: c.Owners * reads.Owners, Namespaces: c.Namespaces * reads.Namespaces, PodGroups: c.PodGroups * reads.PodGroups,
	}
}

// Of returns what the policies say of a pod. It keeps that if the pod is on a node.
func (x *Index) Of(pod *cluster.Pod) *Entry {
	e := x.entries[pod.UID]
	if e != nil && e.Pod == pod && x.holds(e) {
		return e
	}
	x.prune()
	e = x.ask(pod)
	if x.state.Placed(pod.UID) == pod {
		x.drop(x.entries[pod.UID])
		x.add(e)
	}
	return e
}

// holds reports whether an entry is still right for its pod.
func (x *Index) holds(e *Entry) bool {
	if now := x.contexts(x.anyReads); now != e.checked {
		if x.state.ContextOf(e.Pod) != e.context {
			return false
		}
		e.checked = now
	}
	return e.retryAt.IsZero() || x.cache.Options.Now().Before(e.retryAt)
}

// ask runs the gang rules. The answer is kept, so no one decision's context may cut it short.
func (x *Index) ask(pod *cluster.Pod) *Entry {
	s := x.cache.Start(context.Background(), pod.Subject())
	defer s.End()
	e := &Entry{Pod: pod, context: x.state.ContextOf(pod), checked: x.contexts(x.anyReads)}
	var failed *verdict.Run
	if e.Gang, failed = MembershipOf(s); failed != nil {
		e.Failure = &Failure{failed, pod}
		if failed.Broken.TimedOut {
			e.retryAt = s.View.Now.Add(retryAfter)
		}
	}
	return e
}

// EndsBy returns when a pod will have ended, in Unix seconds, or 0 if no policy says. For a pod that the kubelet
// has yet to take up, its run time counts from when this is first asked.
func (x *Index) EndsBy(pod *cluster.Pod) int64 {
	e := x.Of(pod)
	if !e.endsKnown {
		s := x.cache.Start(context.Background(), pod.Subject())
		defer s.End()
		if seconds := RunTimeOf(s); seconds > 0 {
			e.endsBy = cmp.Or(pod.StartTime, s.View.Now.Unix()) + seconds
		}
		e.endsKnown = true
	}
	return e.endsBy
}

func (x *Index) add(e *Entry) {
	e.slot = e.Pod.Slot()
	x.entries[e.Pod.UID] = e
	x.onNode[e.slot] = append(x.onNode[e.slot], e)
	if e.Gang != nil {
		lookup.Add(x.gangs, e.Gang.Key, e)
		delete(x.counted, e.Gang.Key)
	}
	if e.Failure != nil {
		x.failed[e] = struct{}{}
	}
}

// drop does nothing with nil.
func (x *Index) drop(e *Entry) {
	if e == nil {
		return
	}
	delete(x.entries, e.Pod.UID)
	delete(x.failed, e)
	rest := slices.DeleteFunc(x.onNode[e.slot], func(other *Entry) bool { return other == e })
	lookup.Put(x.onNode, e.slot, rest, len(rest) > 0)
	if e.Gang != nil {
		lookup.Remove(x.gangs, e.Gang.Key, e)
		delete(x.counted, e.Gang.Key)
	}
}

// prune drops the entries of the pods that have left their nodes or have changed.
func (x *Index) prune() {
	for _, slot := range x.state.ChangedNodes(nil, x.pruned) {
		for _, e := range slices.Clone(x.onNode[slot]) {
			if x.state.Placed(e.Pod.UID) != e.Pod {
				x.drop(e)
			} else if e.Gang != nil { // it may have begun to leave
				delete(x.counted, e.Gang.Key)
			}
		}
	}
	x.pruned = x.state.Stamp()
}

// FollowNeighbors marks as changed the nodes whose neighbors the policies may now describe otherwise.
// Call it before a decision.
func (x *Index) FollowNeighbors() {
	if !x.cache.DescribesNeighbors {
		return
	}
	x.prune()
	doubtful := maps.Keys(x.failed)
	if now := x.contexts(x.anyReads); now != x.followed {
		x.followed = now
		doubtful = maps.Values(x.entries)
	}
	for e := range doubtful {
		if !x.holds(e) {
			x.drop(e)
			x.state.Touch(e.slot)
		}
	}
}

// Describe implements verdict.Placed.
func (x *Index) Describe(pod *cluster.Pod, facts *facts.Neighbor) {
	if gang := x.Of(pod).Gang; gang != nil {
		facts.Gang = gang.Name
	}
	facts.EndsBy = x.EndsBy(pod)
}

// FailureOn implements verdict.Placed.
func (x *Index) FailureOn(slot int32) *verdict.Note {
	if len(x.failed) == 0 {
		return nil
	}
	for _, pod := range x.state.PodsOn(slot) {
		if failure := x.Of(pod).Failure; failure != nil {
			return failure.For("")
		}
	}
	return nil
}
