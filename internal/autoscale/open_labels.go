package autoscale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

type (
	requirements = []corev1.NodeSelectorRequirement
	exampleNode  = evaluator.ExampleNode
)

// aliases are labels that have the same value as a standard one.
var aliases = map[string]string{
	"topology.ebs.csi.aws.com/zone":     corev1.LabelTopologyZone,
	"topology.disk.csi.azure.com/zone":  corev1.LabelTopologyZone,
	"topology.gke.io/zone":              corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaZone:   corev1.LabelTopologyZone,
	corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	corev1.LabelInstanceType:            corev1.LabelInstanceTypeStable,
	"beta.kubernetes.io/arch":           corev1.LabelArchStable,
	"beta.kubernetes.io/os":             corev1.LabelOSStable,
}

// wellKnown are the labels, besides those of instance types, that a pod may ask for though no NodePool names them.
var wellKnown = []string{
	corev1.LabelArchStable, corev1.LabelTopologyZone, corev1.LabelTopologyRegion, corev1.LabelWindowsBuild,
	"topology.k8s.aws/zone-id",
}

// isOpen reports whether Karpenter lets a pod choose a label's value, within the pool's requirements.
func (p *NodePool) isOpen(label string) bool {
	_, fixed := p.Spec.Template.Metadata.Labels[label]
	return !fixed && (slices.Contains(wellKnown, label) || isOfInstanceType(label) ||
		len(about(label, p.Spec.Template.Spec.Requirements)) > 0)
}

// tailor returns an example with the open labels that a pod requires, once for each choice of their values.
// A label that cannot be as required is left alone, for the filters to refuse. all are the pool's examples.
func (p *NodePool) tailor(e *exampleNode, term requirements, all []*exampleNode) []*exampleNode {
	standard := slices.Clone(term)
	labels := map[string]bool{}
	for i, r := range term {
		standard[i].Key = cmp.Or(aliases[r.Key], r.Key)
		labels[standard[i].Key] = true
	}
	variants := []*exampleNode{e}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		if !p.isOpen(label) {
			continue
		}
		var more []*exampleNode
		for _, variant := range variants {
			more = append(more, p.settle(variant, label, about(label, standard), all)...)
		}
		variants = more[:min(len(more), maxVariants)]
	}
	for i := range variants {
		for _, r := range term {
			if value, has := variants[i].Node.Labels[aliases[r.Key]]; has {
				variants[i] = variantOf(variants[i], r.Key+"="+value)
				variants[i].Node.Labels[r.Key] = value
				// This keeps the label in the placeholder, also where it seems to make no difference.
				variants[i].Requires = append(variants[i].Requires, corev1.NodeSelectorRequirement{
					Key: aliases[r.Key], Operator: corev1.NodeSelectorOpIn, Values: []string{value},
				})
			}
		}
	}
	return variants
}

// settle returns the variants of an example that meet a pod's requirements on one label, or else the example.
// It makes none for a value that another of the pool's examples has.
func (p *NodePool) settle(e *exampleNode, label string, wanted requirements, others []*exampleNode) []*exampleNode {
	value, has := e.Node.Labels[label]
	if has && admit(wanted, value) {
		return []*exampleNode{e}
	}
	all := slices.Concat(wanted, about(label, p.Spec.Template.Spec.Requirements))
	values := slices.DeleteFunc(valuesToTry(all), func(value string) bool { return !admit(all, value) })
	var variants []*exampleNode
	switch {
	case uses(wanted, corev1.NodeSelectorOpIn) || has && uses(all, corev1.NodeSelectorOpIn):
		for _, value := range values {
			if slices.ContainsFunc(others, func(other *exampleNode) bool { return other.Selector[label] == value }) {
				continue
			}
			variant := variantOf(e, label+"="+value)
			variant.Node.Labels[label], variant.Selector[label] = value, value
			if settlesArchitecture(label) { // the example's may be the wrong one for this type
				delete(variant.Selector, corev1.LabelArchStable)
			}
			variants = append(variants, variant)
		}
	case !has:
		// Karpenter picks the value, and the example has one that stands for it.
		variant := variantOf(e, describe(wanted))
		variant.Requires = append(variant.Requires, wanted...)
		if len(values) > 0 && uses(wanted, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt) {
			variant.Node.Labels[label] = values[0]
		}
		variants = append(variants, variant)
	}
	if len(variants) == 0 {
		return []*exampleNode{e}
	}
	for _, variant := range variants {
		variant.Bounded = e.Bounded || slices.ContainsFunc(wanted, boundsSize)
	}
	return variants
}

func settlesArchitecture(label string) bool {
	return label == corev1.LabelInstanceTypeStable || strings.HasSuffix(label, "/instance-family") ||
		strings.HasSuffix(label, "/sku-name")
}

// variantOf returns a copy of an example whose labels, selector and requirements may be changed.
// The comma in its name makes it sort among the variants of other examples as the example does among those.
func variantOf(e *exampleNode, difference string) *exampleNode {
	variant, node := *e, *e.Node
	node.Labels = maps.Clone(node.Labels)
	variant.Name, variant.Node, variant.Tailor = e.Name+","+difference, &node, nil
	variant.Selector, variant.Requires = maps.Clone(e.Selector), slices.Clone(e.Requires)
	return &variant
}

func describe(list requirements) (text string) {
	for _, r := range list {
		text += fmt.Sprintf("%s %s %v", r.Key, r.Operator, r.Values)
	}
	return text
}

func about(label string, list requirements) requirements {
	return slices.DeleteFunc(slices.Clone(list), func(r corev1.NodeSelectorRequirement) bool { return r.Key != label })
}

func uses(list requirements, operators ...corev1.NodeSelectorOperator) bool {
	return slices.ContainsFunc(list, func(r corev1.NodeSelectorRequirement) bool {
		return slices.Contains(operators, r.Operator)
	})
}

// valuesToTry returns some values, of which one meets the requirements on a label if any does.
func valuesToTry(list requirements) []string {
	values := []string{"any"}
	for _, r := range list {
		if r.Operator == corev1.NodeSelectorOpIn {
			return slices.Clone(r.Values)
		}
		if bound, err := strconv.Atoi(strings.Join(r.Values, " ")); err == nil {
			values = append(values, strconv.Itoa(bound), strconv.Itoa(bound+1), strconv.Itoa(bound-1))
		}
	}
	return values
}

// admit reports whether a label's value meets all requirements. Karpenter adds the operators Gte and Lte.
func admit(list requirements, value string) bool {
	return !slices.ContainsFunc(list, func(r corev1.NodeSelectorRequirement) bool {
		number, numberErr := strconv.Atoi(value)
		bound, boundErr := strconv.Atoi(strings.Join(r.Values, " "))
		numeric := numberErr == nil && boundErr == nil
		var met bool
		switch r.Operator {
		case corev1.NodeSelectorOpIn:
			met = slices.Contains(r.Values, value)
		case corev1.NodeSelectorOpNotIn:
			met = !slices.Contains(r.Values, value)
		case corev1.NodeSelectorOpExists:
			met = true
		case corev1.NodeSelectorOpGt, "Gte":
			met = numeric && (number > bound || number == bound && r.Operator == "Gte")
		case corev1.NodeSelectorOpLt, "Lte":
			met = numeric && (number < bound || number == bound && r.Operator == "Lte")
		}
		return !met
	})
}
