package autoscale

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// maxVariants bounds the examples of one NodePool. Past it, a requirement's first value stands for all.
const maxVariants = 24

// NodePool is the part of Karpenter's NodePool that says what its nodes are like.
type NodePool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// Replicas is set for a pool of a fixed size.
		Replicas *int64 `json:"replicas"`
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Taints       []corev1.Taint                   `json:"taints"`
				Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// examples has one for each choice of capacity type, zone, architecture and so on. A NodePool does not say
// how large its nodes are, so pods are packed onto a size that most pools have, and Karpenter picks the type.
func (p *NodePool) examples() (examples []*evaluator.ExampleNode) {
	if p.Spec.Replicas != nil {
		return nil
	}
	examples = []*evaluator.ExampleNode{{Name: p.Name + "/any", Selector: map[string]string{nodePoolLabel: p.Name}}}
	choices := p.choices()
	keys := slices.Sorted(maps.Keys(choices))
	for _, key := range keys {
		values := choices[key]
		if len(examples)*len(values) > maxVariants {
			values = values[:1]
		}
		var more []*evaluator.ExampleNode
		for _, e := range examples {
			for _, value := range values {
				variant := &evaluator.ExampleNode{Name: e.Name, Selector: maps.Clone(e.Selector)}
				if variant.Selector[key] = value; len(values) > 1 {
					variant.Name += "/" + value
				}
				more = append(more, variant)
			}
		}
		examples = more
	}
	for _, e := range examples {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(e.Selector)}}
		maps.Copy(node.Labels, p.Spec.Template.Metadata.Labels)
		node.Spec.Taints = p.Spec.Template.Spec.Taints
		node.Status.Allocatable = corev1.ResourceList{
			corev1.ResourceCPU: resource.MustParse("7"), corev1.ResourceMemory: resource.MustParse("24Gi"),
		}
		e.Pool, e.Node, e.AnySize = p.Name, asNew(node), true
	}
	return examples
}

// choices returns the values that the requirements allow for each label. It leaves out the labels of instance types,
// of which not every combination exists.
func (p *NodePool) choices() map[string][]string {
	choices := map[string][]string{}
	defaults := map[string][]string{capacityTypeLabel: {"on-demand", "spot"}, corev1.LabelOSStable: {"linux"}}
	requirements := p.Spec.Template.Spec.Requirements
	for _, r := range requirements {
		if r.Operator == corev1.NodeSelectorOpIn && (len(r.Values) == 1 || !isOfInstanceType(r.Key)) {
			choices[r.Key] = slices.Clone(r.Values)
		}
	}
	for key, values := range defaults {
		if choices[key] == nil {
			choices[key] = values
		}
	}
	for _, r := range requirements {
		if r.Operator == corev1.NodeSelectorOpNotIn {
			choices[r.Key] = slices.DeleteFunc(choices[r.Key], func(value string) bool {
				return slices.Contains(r.Values, value)
			})
		}
	}
	maps.DeleteFunc(choices, func(_ string, values []string) bool { return len(values) == 0 })
	return choices
}

func isOfInstanceType(label string) bool {
	return strings.Contains(label, "/instance-") || strings.Contains(label, "/sku-")
}
