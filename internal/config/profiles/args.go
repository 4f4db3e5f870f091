package profiles

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	schedulerv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/utils/ptr"
)

// arguments are one plugin's args.
type arguments interface {
	// apply checks them and returns the params of the plugin's policy that they
	// change. What is not a param goes into p. An error starts with the field.
	apply(p *profile) (params, error)
}

func argsOf[T any, P interface {
	*T
	arguments
}]() arguments {
	return P(new(T))
}

type noArgs struct{ metav1.TypeMeta }

func (*noArgs) apply(*profile) (params, error) { return nil, nil }

type nodeAffinityArgs schedulerv1.NodeAffinityArgs

func (a *nodeAffinityArgs) apply(*profile) (params, error) {
	added, path := ptr.Deref(a.AddedAffinity, corev1.NodeAffinity{}), field.NewPath("addedAffinity")
	required, preferred := added.RequiredDuringSchedulingIgnoredDuringExecution, added.PreferredDuringSchedulingIgnoredDuringExecution
	if required == nil && len(preferred) == 0 {
		return nil, nil
	}
	if required != nil {
		path := path.Child("requiredDuringSchedulingIgnoredDuringExecution")
		if len(required.NodeSelectorTerms) == 0 {
			return nil, fmt.Errorf("%s.nodeSelectorTerms: empty, so no node would match; add a term", path)
		}
		if _, err := nodeaffinity.NewNodeSelector(required, field.WithPath(path)); err != nil {
			return nil, firstError(err)
		}
	}
	path = path.Child("preferredDuringSchedulingIgnoredDuringExecution")
	for i, term := range preferred {
		if term.Weight < 0 {
			return nil, fmt.Errorf("%s.weight: %d is negative; use 1 or more", path.Index(i), term.Weight)
		}
	}
	if _, err := nodeaffinity.NewPreferredSchedulingTerms(preferred, field.WithPath(path)); err != nil {
		return nil, firstError(err)
	}
	return params{"added_affinity": added}, nil
}

// firstError unpacks a list, whose text would start with a bracket and not a field.
func firstError(err error) error {
	var list interface{ Errors() []error }
	if errors.As(err, &list) {
		return firstError(list.Errors()[0])
	}
	return err
}

type podAffinityArgs schedulerv1.InterPodAffinityArgs

func (a *podAffinityArgs) apply(*profile) (params, error) {
	changed, weight := params{}, ptr.Deref(a.HardPodAffinityWeight, 1)
	changed.set("hard_pod_affinity_weight", weight, int32(1))
	changed.set("ignore_preferred_terms_of_existing_pods", a.IgnorePreferredTermsOfExistingPods, false)
	return changed, within("hardPodAffinityWeight", weight, 0, 100)
}

type spreadArgs schedulerv1.PodTopologySpreadArgs

func (a *spreadArgs) apply(*profile) (params, error) {
	kind := cmp.Or(a.DefaultingType, schedulerv1.SystemDefaulting)
	if err := oneOf("defaultingType", kind, schedulerv1.SystemDefaulting, schedulerv1.ListDefaulting); err != nil {
		return nil, err
	}
	for i, c := range a.DefaultConstraints {
		if err := checkConstraint(c, a.DefaultConstraints[:i]); err != nil {
			return nil, fmt.Errorf("defaultConstraints[%d].%w", i, err)
		}
	}
	changed := params{}
	changed.set("defaulting_type", kind, schedulerv1.SystemDefaulting)
	if len(a.DefaultConstraints) > 0 {
		if kind != schedulerv1.ListDefaulting {
			return nil, errors.New("defaultingType: must be List when there are defaultConstraints")
		}
		changed["default_constraints"] = a.DefaultConstraints
	}
	return changed, nil
}

func checkConstraint(c corev1.TopologySpreadConstraint, earlier []corev1.TopologySpreadConstraint) error {
	const honor, ignore = corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore
	switch {
	case c.MaxSkew < 1:
		return fmt.Errorf("maxSkew: %d is too small; use 1 or more", c.MaxSkew)
	case c.LabelSelector != nil:
		return errors.New("labelSelector: not allowed; it comes from each pod's Services and owner")
	case slices.ContainsFunc(earlier, func(e corev1.TopologySpreadConstraint) bool {
		return e.TopologyKey == c.TopologyKey && e.WhenUnsatisfiable == c.WhenUnsatisfiable
	}):
		return fmt.Errorf("topologyKey: %q is listed twice with %s", c.TopologyKey, c.WhenUnsatisfiable)
	}
	return cmp.Or(
		qualifiedName("topologyKey", c.TopologyKey),
		oneOf("whenUnsatisfiable", c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway),
		oneOf("nodeAffinityPolicy", ptr.Deref(c.NodeAffinityPolicy, honor), honor, ignore),
		oneOf("nodeTaintsPolicy", ptr.Deref(c.NodeTaintsPolicy, ignore), honor, ignore))
}

type preemptionArgs schedulerv1.DefaultPreemptionArgs

func (a *preemptionArgs) apply(p *profile) (params, error) {
	s := &p.preemption
	s.MinCandidatePercent = int(ptr.Deref(a.MinCandidateNodesPercentage, int32(s.MinCandidatePercent)))
	s.MinCandidates = int(ptr.Deref(a.MinCandidateNodesAbsolute, int32(s.MinCandidates)))
	switch {
	case s.MinCandidates < 0:
		return nil, fmt.Errorf("minCandidateNodesAbsolute: %d is negative; use 0 or more", s.MinCandidates)
	case s.MinCandidates == 0 && s.MinCandidatePercent == 0:
		return nil, errors.New("minCandidateNodesAbsolute: cannot be 0 when minCandidateNodesPercentage is too")
	}
	return nil, within("minCandidateNodesPercentage", s.MinCandidatePercent, 0, 100)
}

// forever stands for no time limit, since a zero duration asks for the default.
const forever = 365 * 24 * time.Hour

var defaultStorageShape = []schedulerv1.UtilizationShapePoint{{Utilization: 0, Score: 10}, {Utilization: 100, Score: 0}}

type volumeArgs schedulerv1.VolumeBindingArgs

func (a *volumeArgs) apply(p *profile) (params, error) {
	const byDefault = 600
	changed := params{}
	if err := checkShape("shape", a.Shape); err != nil {
		return nil, err
	}
	if len(a.Shape) > 0 {
		changed.set("shape", a.Shape, defaultStorageShape)
	}
	seconds := ptr.Deref(a.BindTimeoutSeconds, byDefault)
	if seconds != byDefault {
		p.volumeTimeout = max(time.Duration(seconds)*time.Second, time.Nanosecond) // 0 means no waiting
	}
	return changed, within("bindTimeoutSeconds", seconds, 0, int64(forever/time.Second))
}

// deviceArgs leaves durations undecoded, because their decoder's errors name no field.
type deviceArgs struct {
	metav1.TypeMeta
	FilterTimeout  *json.RawMessage `json:"filterTimeout"`
	BindingTimeout *json.RawMessage `json:"bindingTimeout"`
}

func (a *deviceArgs) apply(p *profile) (params, error) {
	const filterDefault, bindingDefault = schedulerv1.DynamicResourcesFilterTimeoutDefault, schedulerv1.DynamicResourcesBindingTimeoutDefault
	search, searchErr := duration("filterTimeout", a.FilterTimeout, filterDefault)
	binding, bindingErr := duration("bindingTimeout", a.BindingTimeout, bindingDefault)
	if err := cmp.Or(searchErr, bindingErr); err != nil {
		return nil, err
	}
	if binding == 0 {
		return nil, errors.New("bindingTimeout: must be longer than 0s")
	}
	if binding != bindingDefault {
		p.bindingTimeout = binding
	}
	if search != filterDefault {
		p.deviceTimeout = cmp.Or(search, forever)
	}
	return nil, nil
}

func duration(field string, raw *json.RawMessage, byDefault time.Duration) (time.Duration, error) {
	d := metav1.Duration{Duration: byDefault}
	if raw != nil && (d.UnmarshalJSON(*raw) != nil || d.Duration < 0) {
		return 0, fmt.Errorf("%s: %s is not a duration such as 15s", field, *raw)
	}
	return d.Duration, nil
}

func within[T int | int32 | int64](field string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("%s: %d is out of range; use %d to %d", field, value, low, high)
	}
	return nil
}

func oneOf[T ~string](field string, value T, allowed ...T) error {
	if !slices.Contains(allowed, value) {
		return fmt.Errorf("%s: found %q; use one of %v", field, value, allowed)
	}
	return nil
}

func qualifiedName(field, name string) error {
	if len(validation.IsQualifiedName(name)) > 0 {
		return fmt.Errorf("%s: %q is not a valid name, such as rack or example.com/gpu", field, name)
	}
	return nil
}
