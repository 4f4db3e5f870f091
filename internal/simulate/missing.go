package simulate

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/feed"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
)

// The reasons of omissions for objects that the answer depends on, and that the input lacks.
const (
	MissingNode      = "missingNode"
	MissingNamespace = "missingNamespace"
	MissingOwner     = "missingOwner"
	MissingFeed      = "missingFeed"
	Withheld         = "withheld"
)

// Gaps says where files may differ from the cluster that they describe.
type Gaps struct {
	// Namespaces were made up, since objects are in them.
	Namespaces map[string]bool
	// Any tells that no cluster was read, so an object that is not in the input may exist all the same.
	Any bool
	// Defined are the kinds whose CustomResourceDefinitions the input has. It is taken to have all their objects.
	Defined map[schema.GroupKind]bool
	// Recording is nil unless the input has one.
	Recording Recording
}

// Recording is a recording or a snapshot, which holds only what the policies of its time read.
type Recording interface {
	// Lacks returns the fields and annotations that a set's rules read, and that were withheld.
	Lacks(set *evaluator.PolicySet) []string
	// HasFeed reports whether the values of a feed were recorded.
	HasFeed(f evaluator.Feed) bool
}

// LacksFacts reports whether some omission is of what exists, and not just of pods that are yet to be made.
func LacksFacts(omissions []inventory.Omission) bool {
	return slices.ContainsFunc(omissions, func(o inventory.Omission) bool {
		aboutNewPods := []string{inventory.PodTemplate, inventory.NotExpanded, inventory.Refused}
		return o.MayChangeAnswer() && !slices.Contains(aboutNewPods, o.Reason)
	})
}

// MissingOverTime returns what the filters read in a replay that has the world's objects, and the input lacks.
// candidate may be nil.
func (w World) MissingOverTime(candidate *evaluator.PolicySet) []inventory.Omission {
	pods := slices.DeleteFunc(podsOf(w.Objects), func(pod *corev1.Pod) bool { return !needsNode(pod) })
	if w.Gaps.Recording != nil {
		pods = append(pods, &corev1.Pod{}) // for those that arrive later
	}
	return w.missingUnderBoth(candidate, pods, pods)
}

// missingUnderBoth is missingReads for the world's policies and for a candidate, which may be nil.
func (w World) missingUnderBoth(candidate *evaluator.PolicySet, pods, candidates []*corev1.Pod) []inventory.Omission {
	everyPolicy := AuditScope{}.covers
	omissions := w.missingReads(w.Policies, pods, everyPolicy)
	if candidate == nil {
		return omissions
	}
	for _, omission := range w.missingReads(candidate, candidates, everyPolicy) {
		if !slices.Contains(omissions, omission) {
			omissions = append(omissions, omission)
		}
	}
	return omissions
}

// filterReads is what one enforced policy reads to refuse a node.
type filterReads struct {
	policy  string
	shipped bool
	paths   []string
}

func (f filterReads) any(pattern *regexp.Regexp) bool {
	return slices.ContainsFunc(f.paths, pattern.MatchString)
}

// filtersFor returns the filters that judge some of pods, and that covers says yes to.
func filtersFor(set *evaluator.PolicySet, pods []*corev1.Pod, covers func(policy string) bool) (filters []filterReads) {
	profiles := map[string]bool{}
	for _, pod := range pods {
		profiles[pod.Spec.SchedulerName] = true
	}
	for _, profile := range slices.Sorted(maps.Keys(profiles)) {
		for _, policy := range set.Policies(profile) {
			f := filterReads{policy: policy.Name, shipped: policy.Source == evaluator.Builtin().Name}
			if policy.Settings.NamespaceSelector != nil {
				f.paths = append(f.paths, "pod_namespace.metadata.labels")
			}
			refuses := false
			for _, rule := range policy.Rules {
				isFilter := rule.Name == "deny" || rule.Name == "node_names" || rule.Name == "gang"
				refuses = refuses || isFilter
				if isFilter || rule.Name == "applies" || rule.Name == "counts" {
					f.paths = append(f.paths, rule.Reads...)
				}
			}
			mode := policy.Settings.Mode
			if refuses && mode != evaluator.ModeDisabled && mode != evaluator.ModeAudit && covers(policy.Name) {
				filters = append(filters, f)
			}
		}
	}
	return filters
}

// What the paths that a rule reads depend on.
var (
	readsNamespace     = regexp.MustCompile(`^(input|pod_namespace)\b`)
	readsNamespaceName = regexp.MustCompile(`^pod_namespace\.metadata\.(name|labels\["kubernetes\.io/metadata\.name"\])$`)
	readsOwners        = regexp.MustCompile(`^(input|owners|spread_selector)\b`)
	readsOthersOwners  = regexp.MustCompile(`^neighbors\[\*\]\.(owners|owner_kinds)\b`)
	// A reference to an owner has these, so they need the owner only to find the one above it.
	readsOwnerIdentity = regexp.MustCompile(`(owners\[\*\]\.(api_version|kind|name|uid)|owner_kinds(\[\*\])?)$`)
	// A CronJob names each Job after the minute for which it was scheduled.
	scheduledJobName = regexp.MustCompile(`-\d{8,}$`)
)

// missingReads returns an omission for what the filters of a set read about some pods, and the input lacks.
func (w World) missingReads(
	set *evaluator.PolicySet, pods []*corev1.Pod, covers func(policy string) bool,
) []inventory.Omission {
	filters := filtersFor(set, pods, covers)
	if len(filters) == 0 {
		return nil
	}
	omissions := w.missingNamespaces(filters, pods)
	if w.Gaps.Any {
		omissions = append(omissions, w.missingOwners(set, filters, pods)...)
	}
	return slices.Concat(omissions, w.missingFeeds(set, filters), w.withheld(set))
}

func (w World) withheld(set *evaluator.PolicySet) []inventory.Omission {
	if w.Gaps.Recording == nil {
		return nil
	}
	names := w.Gaps.Recording.Lacks(set)
	if len(names) == 0 {
		return nil
	}
	return []inventory.Omission{{Reason: Withheld, Message: "the recording withholds what policies read: " + some(names)}}
}

// lacks returns the omission, if there are names, of objects that some policies read.
func lacks(reason, what string, names, readers map[string]bool) []inventory.Omission {
	if len(names) == 0 {
		return nil
	}
	const format = "the input lacks %s, which these policies read: %s; missing: %s"
	message := fmt.Sprintf(format, what, some(slices.Sorted(maps.Keys(readers))), some(slices.Sorted(maps.Keys(names))))
	return []inventory.Omission{{Reason: reason, Message: message}}
}

func (w World) missingNamespaces(filters []filterReads, pods []*corev1.Pod) []inventory.Omission {
	names, readers := map[string]bool{}, map[string]bool{}
	for _, f := range filters {
		if slices.ContainsFunc(f.paths, func(path string) bool {
			return readsNamespace.MatchString(path) && !readsNamespaceName.MatchString(path)
		}) {
			readers[f.policy] = true
		}
	}
	for _, pod := range pods {
		if len(readers) > 0 && w.Gaps.Namespaces[pod.Namespace] {
			names[pod.Namespace] = true
		}
	}
	if len(w.Gaps.Namespaces) > 0 && slices.ContainsFunc(pods, selectsNamespaces) {
		for _, f := range filters {
			if slices.ContainsFunc(f.paths, func(path string) bool {
				return strings.HasPrefix(path, "pod.spec.affinity.podA")
			}) {
				readers[f.policy] = true
				maps.Copy(names, w.Gaps.Namespaces)
			}
		}
	}
	return lacks(MissingNamespace, "Namespaces", names, readers)
}

// selectsNamespaces reports whether a required affinity term of the pod goes by labels that a made-up namespace lacks.
func selectsNamespaces(pod *corev1.Pod) bool {
	var terms []corev1.PodAffinityTerm
	if a := pod.Spec.Affinity; a != nil && a.PodAffinity != nil {
		terms = a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	if a := pod.Spec.Affinity; a != nil && a.PodAntiAffinity != nil {
		terms = slices.Concat(terms, a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	return slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
		if err != nil {
			return false
		}
		requirements, _ := selector.Requirements()
		return slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
			return r.Key() != corev1.LabelMetadataName
		})
	})
}

// missingOwners looks for the first controller above each pod that a scheduler would know, and the input lacks.
func (w World) missingOwners(set *evaluator.PolicySet, filters []filterReads, pods []*corev1.Pod) []inventory.Omission {
	known := map[types.UID]metav1.Object{}
	for _, object := range w.Objects {
		if _, isPod := object.(*corev1.Pod); !isPod {
			known[object.(metav1.Object).GetUID()] = object.(metav1.Object)
		}
	}
	for _, object := range w.Feeds.AllObjects() {
		known[object.GetUID()] = object
	}
	fed := map[schema.GroupKind]bool{}
	for _, f := range set.Feeds() {
		if f.Objects != nil {
			fed[schema.FromAPIVersionAndKind(f.Objects.APIVersion, f.Objects.Kind).GroupKind()] = true
		}
	}
	missingAbove := func(pods []*corev1.Pod) map[inventory.Key]bool {
		const longestChain = 8
		missing := map[inventory.Key]bool{}
		for _, pod := range pods {
			ref := metav1.GetControllerOfNoCopy(pod)
			for i := 0; i < longestChain && ref != nil && known[ref.UID] != nil; i++ {
				ref = metav1.GetControllerOfNoCopy(known[ref.UID])
			}
			if ref == nil || known[ref.UID] != nil {
				continue
			}
			if evaluator.WatchedOwner(*ref) || len(fed) > 0 &&
				fed[schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()] {
				missing[inventory.Key{Kind: ref.Kind, Namespace: pod.Namespace, Name: ref.Name}] = true
			}
		}
		return missing
	}

	names, readers := map[string]bool{}, map[string]bool{}
	check := func(reads *regexp.Regexp, pods []*corev1.Pod) {
		missing := sync.OnceValue(func() map[inventory.Key]bool { return missingAbove(pods) })
		for _, f := range filters {
			if !f.any(reads) {
				continue
			}
			whole := slices.ContainsFunc(f.paths, func(path string) bool {
				return reads.MatchString(path) && !readsOwnerIdentity.MatchString(path)
			})
			for owner := range missing() {
				matters := whole || !slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet", "CronJob"}, owner.Kind)
				if f.shipped { // their filters ask only whether a pod is a CronJob's or a DaemonSet's
					matters = owner.Kind == "Job" && scheduledJobName.MatchString(owner.Name)
				}
				if matters {
					names[owner.String()], readers[f.policy] = true, true
				}
			}
		}
	}
	check(readsOwners, pods)
	check(readsOthersOwners, podsOf(w.Objects))
	return lacks(MissingOwner, "owners of pods", names, readers)
}

// MissingFeeds returns an omission for each feed of a set that the input lacks, and that any rule of the policies reads.
func (w World) MissingFeeds(set *evaluator.PolicySet, policies []evaluator.PolicyInfo) []inventory.Omission {
	var readers []filterReads
	for _, policy := range policies {
		for _, rule := range policy.Rules {
			if !rule.Off {
				readers = append(readers, filterReads{policy: policy.Name, paths: rule.Reads})
			}
		}
	}
	return w.missingFeeds(set, readers)
}

func (w World) missingFeeds(set *evaluator.PolicySet, filters []filterReads) (omissions []inventory.Omission) {
	for _, f := range set.Feeds() {
		if !w.LacksFeed(f) {
			continue
		}
		key := regexp.QuoteMeta(f.Key)
		reads := regexp.MustCompile(`^data($|\[(\*|key)\]|\.` + key + `\b|\["` + key + `"\])`)
		readers := map[string]bool{}
		for _, filter := range filters {
			if filter.any(reads) {
				readers[filter.policy] = true
			}
		}
		if len(readers) == 0 {
			continue
		}
		what, remedy := "only the default", ""
		if !w.Feeds.Unread(f) {
			what = fmt.Sprintf("no %s of %s", f.Objects.Kind, f.Objects.APIVersion)
			remedy = "if there are none, add the kind's CustomResourceDefinition, or "
		}
		const format = "the input has %s for the feed %s, which these policies read: %s; " +
			"%sdefine %[2]s in a data file of a later --policy-dir"
		message := fmt.Sprintf(format, what, f.Key, some(slices.Sorted(maps.Keys(readers))), remedy)
		omissions = append(omissions, inventory.Omission{Reason: MissingFeed, Message: message})
	}
	return omissions
}

// LacksFeed reports whether rules see a feed as empty, or as its default, though it may have values in the cluster.
func (w World) LacksFeed(f evaluator.Feed) bool {
	if w.Feeds.Unread(f) {
		return w.Feeds.Defaults(f) // otherwise the rules that read it fail
	}
	recording := w.Gaps.Recording
	if f.Objects == nil || recording == nil && !w.Gaps.Any || recording != nil && recording.HasFeed(f) {
		return false
	}
	kind := schema.FromAPIVersionAndKind(f.Objects.APIVersion, f.Objects.Kind)
	return !w.Gaps.Defined[kind.GroupKind()] && !w.hasKind(kind)
}

func (w World) hasKind(kind schema.GroupVersionKind) bool {
	for _, object := range w.Feeds.Objects {
		if object.GroupVersionKind() == kind {
			return true
		}
	}
	return slices.ContainsFunc(w.Objects, func(object runtime.Object) bool { return feed.KindOf(object) == kind })
}

// missingJobs returns the omission of the Jobs whose pods a drain has moved, and that might fail of it.
func (r *run) missingJobs() []inventory.Omission {
	if r.drainer == nil || !r.Gaps.Any {
		return nil
	}
	names := map[string]bool{}
	for _, pod := range r.drainer.moved {
		if controlledByJob(pod) && r.drainer.jobOf(pod) == nil {
			names[pod.Namespace+"/"+metav1.GetControllerOfNoCopy(pod).Name] = true
		}
	}
	if len(names) == 0 {
		return nil
	}
	message := "the input lacks Jobs that the drain might fail: " + some(slices.Sorted(maps.Keys(names)))
	return []inventory.Omission{{Reason: MissingOwner, Message: message}}
}
