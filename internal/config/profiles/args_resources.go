package profiles

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	schedulerv1 "k8s.io/kube-scheduler/config/v1"
)

var (
	defaultResources = []schedulerv1.ResourceSpec{{Name: "cpu", Weight: 1}, {Name: "memory", Weight: 1}}
	defaultShape     = []schedulerv1.UtilizationShapePoint{{Utilization: 0, Score: 0}, {Utilization: 100, Score: 10}}
)

type fitArgs schedulerv1.NodeResourcesFitArgs

func (a *fitArgs) apply(*profile) (params, error) {
	changed := params{}
	for i, name := range a.IgnoredResources {
		if err := qualifiedName(fmt.Sprintf("ignoredResources[%d]", i), name); err != nil {
			return nil, err
		}
		changed["ignored_resources"] = a.IgnoredResources
	}
	for i, group := range a.IgnoredResourceGroups {
		field := fmt.Sprintf("ignoredResourceGroups[%d]", i)
		if strings.Contains(group, "/") {
			return nil, fmt.Errorf("%s: %q has a slash; use only the part before it", field, group)
		}
		if err := qualifiedName(field, group); err != nil {
			return nil, err
		}
		changed["ignored_resource_groups"] = a.IgnoredResourceGroups
	}
	if a.ScoringStrategy != nil {
		if err := setStrategy(changed, a.ScoringStrategy); err != nil {
			return nil, fmt.Errorf("scoringStrategy.%w", err)
		}
	}
	return changed, nil
}

func setStrategy(changed params, s *schedulerv1.ScoringStrategy) error {
	if err := oneOf("type", s.Type, schedulerv1.LeastAllocated, schedulerv1.MostAllocated, schedulerv1.RequestedToCapacityRatio); err != nil {
		return err
	}
	changed.set("strategy", s.Type, schedulerv1.LeastAllocated)
	resources := withDefaults(s.Resources)
	for i, r := range resources {
		if err := cmp.Or(qualifiedName("name", r.Name), within("weight", r.Weight, 1, 100)); err != nil {
			return fmt.Errorf("resources[%d].%w", i, err)
		}
	}
	changed.set("resources", resources, defaultResources)

	ratio, shaped := s.RequestedToCapacityRatio, s.Type == schedulerv1.RequestedToCapacityRatio
	if ratio == nil && !shaped {
		return nil
	}
	if ratio == nil || len(ratio.Shape) == 0 {
		return errors.New("requestedToCapacityRatio.shape: missing; give at least one point")
	}
	if shaped {
		changed.set("shape", ratio.Shape, defaultShape)
	}
	return checkShape("requestedToCapacityRatio.shape", ratio.Shape)
}

func checkShape(field string, shape []schedulerv1.UtilizationShapePoint) error {
	for i, point := range shape {
		err := cmp.Or(within("utilization", point.Utilization, 0, 100), within("score", point.Score, 0, 10))
		if i > 0 && point.Utilization <= shape[i-1].Utilization {
			err = fmt.Errorf("utilization: %d must be more than the previous point's, %d", point.Utilization, shape[i-1].Utilization)
		}
		if err != nil {
			return fmt.Errorf("%s[%d].%w", field, i, err)
		}
	}
	return nil
}

type balanceArgs schedulerv1.NodeResourcesBalancedAllocationArgs

func (a *balanceArgs) apply(*profile) (params, error) {
	var names []string
	for i, r := range withDefaults(a.Resources) {
		err := qualifiedName("name", r.Name)
		if r.Weight != 1 {
			err = fmt.Errorf("weight: found %d; only 1 is allowed", r.Weight)
		} else if slices.Contains(names, r.Name) {
			err = fmt.Errorf("name: %q is listed twice", r.Name)
		}
		if err != nil {
			return nil, fmt.Errorf("resources[%d].%w", i, err)
		}
		names = append(names, r.Name)
	}
	changed := params{}
	changed.set("resources", names, []string{"cpu", "memory"})
	return changed, nil
}

// withDefaults fills in a missing list, or its missing weights.
func withDefaults(resources []schedulerv1.ResourceSpec) []schedulerv1.ResourceSpec {
	if len(resources) == 0 {
		return defaultResources
	}
	for i := range resources {
		resources[i].Weight = cmp.Or(resources[i].Weight, 1)
	}
	return resources
}
