package autoscale

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// retryTime is the pause after a write of a placeholder has failed.
const retryTime = 10 * time.Second

// shapeAnnotation digests what a placeholder asks for. Admission may change its spec, so that cannot be compared.
const shapeAnnotation = "policy-scheduler/request"

// placeholders keeps this scheduler's placeholder pods in line with the nodes that are wanted.
type placeholders struct {
	*env
	changed func() // asks for another plan

	byName   map[string]*placeholder
	missing  []*placeholder    // to be created once no deletion is under way, so that no node is asked for twice
	deleting int               // how many deletions are under way
	refusals map[string]string // by example, why its latest placeholder was not created
	// gangs has, for each waiting member of a gang, its first. refused has, by that, why the gang lacks a placeholder.
	gangs   map[types.UID]types.UID
	refused map[types.UID]string
	retryAt time.Time // nothing is written before then; zero if nothing has failed
	serial  int
}

type placeholder struct {
	pod     *corev1.Pod
	request *evaluator.NodeRequest // nil until a plan has taken on one from an earlier process
	busy    bool                   // it is being created or deleted
	visible bool                   // it has the status that autoscalers act on
}

func newPlaceholders(e *env, changed func()) *placeholders {
	return &placeholders{
		env: e, changed: changed, byName: map[string]*placeholder{}, refusals: map[string]string{},
		refused: map[types.UID]string{},
	}
}

func (ps *placeholders) observe(pod *corev1.Pod, deleted bool) {
	if pod.Namespace != ps.Namespace || pod.Labels[RequestLabel] != ps.Name {
		return
	}
	if deleted || pod.DeletionTimestamp != nil {
		delete(ps.byName, pod.Name)
		return
	}
	if ps.byName[pod.Name] == nil {
		ps.byName[pod.Name] = &placeholder{pod: pod}
	}
	p := ps.byName[pod.Name]
	p.visible = p.visible || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Reason == corev1.PodReasonUnschedulable
	})
}

// count returns how many placeholders an autoscaler can see.
func (ps *placeholders) count() (visible int) {
	for _, p := range ps.byName {
		if p.visible {
			visible++
		}
	}
	return visible
}

// requestsFor returns what the placeholders ask of a pool.
func (ps *placeholders) requestsFor(pool string) (requests []*evaluator.NodeRequest) {
	for _, p := range ps.sorted() {
		if p.request != nil && p.request.Example.Pool == pool {
			requests = append(requests, p.request)
		}
	}
	return requests
}

// ordered counts the placeholders by example.
func (ps *placeholders) ordered() map[string]int {
	counts := map[string]int{}
	for _, p := range slices.Concat(ps.sorted(), ps.missing) {
		counts[p.pod.Annotations[exampleAnnotation]]++
	}
	return counts
}

func (ps *placeholders) sorted() (all []*placeholder) {
	for _, name := range slices.Sorted(maps.Keys(ps.byName)) {
		all = append(all, ps.byName[name])
	}
	return all
}

// answer deletes the largest of the placeholders that a new node could be for, and returns its request, or nil.
func (ps *placeholders) answer(node *corev1.Node) *evaluator.NodeRequest {
	var best *placeholder
	for _, p := range ps.sorted() {
		if p.request == nil || p.busy || !matches(p.request.Selector, node) {
			continue
		}
		// A node that has no status yet may be for any.
		offered, size := node.Status.Allocatable, p.size()
		fits := len(offered) == 0 || size.Cpu().Cmp(*offered.Cpu()) <= 0 && size.Memory().Cmp(*offered.Memory()) <= 0
		if fits && (best == nil || size.Cpu().Cmp(*best.size().Cpu()) > 0) {
			best = p
		}
	}
	if best == nil {
		return nil
	}
	ps.missing = nil
	ps.delete(best)
	return best.request
}

func (p *placeholder) size() *corev1.ResourceList { return new(evaluator.SumRequests(p.pod)) }

func matches(selector map[string]string, node *corev1.Node) bool {
	return labels.ValidatedSetSelector(selector).Matches(labels.Set(node.Labels))
}

// want makes the placeholders those of some requests. It returns the existing nodes that they must be kept off.
func (ps *placeholders) want(requests []*evaluator.NodeRequest, waiting []evaluator.WaitingPods) (shunned map[string]bool) {
	ps.gangs = map[types.UID]types.UID{}
	for _, group := range waiting {
		if group.Gang {
			for _, pod := range group.Pods {
				ps.gangs[pod.UID] = group.Pods[0].UID
			}
		}
	}
	byShape := map[string][]*placeholder{}
	for _, p := range ps.sorted() {
		if p.request = nil; p.visible || p.busy {
			shape := p.pod.Annotations[shapeAnnotation]
			byShape[shape] = append(byShape[shape], p)
		}
	}
	inPool, wanted := map[string]int{}, map[string]bool{}
	for _, request := range requests {
		inPool[request.Example.Pool]++
		wanted[request.Example.Name] = true
		maps.DeleteFunc(request.Selector, func(_, value string) bool { return value == evaluator.OwnNodeName })
	}
	maps.DeleteFunc(ps.refusals, func(example, _ string) bool { return !wanted[example] })

	ps.missing, shunned = nil, map[string]bool{}
	roomy := map[string][]*corev1.Node{} // by shape
	for _, request := range requests {
		size := sizeOf(request, inPool[request.Example.Pool] == 1)
		shape := shapeOf(request, size)
		if _, known := roomy[shape]; !known {
			roomy[shape] = ps.withRoom(request.Selector, size)
			for _, node := range roomy[shape] {
				shunned[node.Name] = true
			}
		}
		pod := ps.placeholder(request, size, roomy[shape])
		pod.Annotations[shapeAnnotation] = shape
		serves := func(p *placeholder) bool {
			return p.request == nil && covers(shunnedHosts(p.pod), shunnedHosts(pod))
		}
		if i := slices.IndexFunc(byShape[shape], serves); i >= 0 {
			byShape[shape][i].request = request
		} else {
			ps.missing = append(ps.missing, &placeholder{pod: pod, request: request})
		}
	}
	if ps.retryAt.IsZero() {
		for _, p := range ps.sorted() {
			if p.request == nil && !p.busy {
				ps.delete(p)
			}
		}
	}
	ps.createMissing()
	return shunned
}

func shapeOf(request *evaluator.NodeRequest, size corev1.ResourceList) string {
	text := fmt.Sprintln(request.Example.Name, request.Selector)
	for _, taint := range request.Example.Node.Spec.Taints {
		text += fmt.Sprintln(taint.Key, taint.Effect)
	}
	for _, name := range slices.Sorted(maps.Keys(size)) {
		text += fmt.Sprintln(name, new(size[name]).MilliValue())
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(text)))
}

// covers reports whether a sorted list has all of some names.
func covers(sorted, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		_, found := slices.BinarySearch(sorted, name)
		return !found
	})
}

// withRoom returns the nodes that have some labels and on which the autoscaler sees enough CPU and memory free.
func (ps *placeholders) withRoom(selector map[string]string, size corev1.ResourceList) (nodes []*corev1.Node) {
	for _, slot := range ps.state.Live() {
		node := ps.state.Object(slot)
		// Karpenter knows better what a node will have once it has started, so it is left to count on that.
		if !matches(selector, node) || ps.Kind == Karpenter && isUninitialized(node) {
			continue
		}
		var ignored []*corev1.Pod
		for _, pod := range ps.state.PodsOn(slot) {
			if ps.Kind == ClusterAutoscaler && pod.Priority < expendable {
				ignored = append(ignored, pod.Object)
			}
		}
		freed := evaluator.SumRequests(ignored...)
		free := func(name corev1.ResourceName, freed int64) int64 {
			offered, requested := ps.state.Room(slot, string(name))
			return max(offered-requested+freed, 0)
		}
		if free(corev1.ResourceCPU, freed.Cpu().MilliValue()) >= size.Cpu().MilliValue() &&
			free(corev1.ResourceMemory, freed.Memory().Value()) >= size.Memory().Value() {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// retry asks for a plan once the pause after a failure is over, and returns how long that still lasts.
func (ps *placeholders) retry(now time.Time) time.Duration {
	if now.Before(ps.retryAt) {
		return ps.retryAt.Sub(now)
	}
	if !ps.retryAt.IsZero() {
		ps.retryAt = time.Time{}
		clear(ps.refused)
		ps.changed()
	}
	return idle
}

func (ps *placeholders) delete(p *placeholder) {
	p.busy = true
	p.pod = p.pod.DeepCopy()
	delete(p.pod.Annotations, shapeAnnotation) // no plan may count on it
	ps.deleting++
	ps.Writer.DeletePlaceholder(p.pod, ps.host.Then(func(err error) {
		p.busy = false
		ps.deleting--
		if err != nil {
			ps.log.Warn("Cannot delete a placeholder; will retry", "pod", p.pod.Namespace+"/"+p.pod.Name, "error", err)
			ps.retryAt = ps.host.Now().Add(retryTime)
			return
		}
		delete(ps.byName, p.pod.Name)
		ps.createMissing()
	}))
}

func (ps *placeholders) createMissing() {
	if !ps.retryAt.IsZero() || ps.deleting > 0 {
		return
	}
	for _, p := range ps.byName {
		if p.request == nil { // it is still being created, and is to go
			return
		}
	}
	missing := ps.missing
	ps.missing = nil
	for _, p := range missing {
		ps.create(p)
	}
}

func (ps *placeholders) create(p *placeholder) {
	ps.serial++
	name := fmt.Sprintf("node-request-%.5x",
		sha256.Sum256(fmt.Append(nil, ps.Name, ps.host.Now().UnixNano(), ps.serial)))
	p.pod.Name, p.busy = name, true
	ps.byName[name] = p
	example, pods := p.request.Example.Name, p.request.Pods
	ps.Writer.CreatePlaceholder(p.pod, ps.host.Then(func(err error) {
		defer ps.withdrawRefusedGangs()
		p.busy = false
		ps.changed()
		if err == nil {
			p.visible = true
			if ps.retryAt.IsZero() {
				delete(ps.refusals, example)
			}
			return
		}
		if ps.retryAt.IsZero() {
			ps.log.Warn("Cannot create a placeholder; will retry", "pool", example, "error", err)
		}
		ps.retryAt = ps.host.Now().Add(retryTime)
		ps.refusals[example] = strings.ReplaceAll(err.Error(), name, "node-request")
		p.request = nil // if the pod was stored after all, it is deleted with the others that are not wanted
		for _, pod := range pods {
			if gang, isMember := ps.gangs[pod.UID]; isMember {
				ps.refused[gang] = ps.refusals[example]
			}
		}
	}))
}

// withdrawRefusedGangs deletes the placeholders of each gang that lacks one. Their nodes would stay empty.
func (ps *placeholders) withdrawRefusedGangs() {
	if len(ps.refused) == 0 {
		return
	}
	for _, p := range ps.sorted() {
		if p.request == nil || p.busy {
			continue
		}
		for _, pod := range p.request.Pods {
			if refusal := ps.refused[ps.gangs[pod.UID]]; refusal != "" {
				ps.refusals[p.request.Example.Name] = refusal
				ps.delete(p)
				break
			}
		}
	}
}
