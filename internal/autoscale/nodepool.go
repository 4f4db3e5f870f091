package autoscale

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

// maxVariants bounds the examples of one NodePool. Past it, a requirement's first value stands for all.
const maxVariants = 24

// assumedCPUs is what daemons and the system leave of a node of 8.
const assumedCPUs = 7

// NodePool is the part of Karpenter's NodePool that says what its nodes are like.
type NodePool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		// Replicas is set for a pool of a fixed size.
		Replicas *int64 `json:"replicas"`
		// Limits bounds what all its nodes have together.
		Limits   corev1.ResourceList `json:"limits"`
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				Taints        []corev1.Taint                   `json:"taints"`
				StartupTaints []corev1.Taint                   `json:"startupTaints"`
				Requirements  []corev1.NodeSelectorRequirement `json:"requirements"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// examples has one for each choice of capacity type, zone, architecture and so on. A NodePool does not say
// how large its nodes are, so pods are packed onto a size that most pools have, and Karpenter picks the type.
// If it names no zone, there are also examples in those given, for pods that need a certain one.
func (p *NodePool) examples(zones []string) (examples []*evaluator.ExampleNode) {
	if p.Spec.Replicas != nil || !p.hasRoomFor(nil) {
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
	if choices[corev1.LabelTopologyZone] == nil && len(examples)*len(zones) <= maxVariants {
		for _, e := range examples {
			for _, zone := range p.without(corev1.LabelTopologyZone, zones) {
				variant := &evaluator.ExampleNode{Name: e.Name + "/" + zone, Selector: maps.Clone(e.Selector)}
				variant.Selector[corev1.LabelTopologyZone] = zone
				examples = append(examples, variant)
			}
		}
	}
	bounded := slices.ContainsFunc(p.Spec.Template.Spec.Requirements, boundsSize)
	limits := p.nodeLimits()
	for _, e := range examples {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(e.Selector)}}
		maps.Copy(node.Labels, p.Spec.Template.Metadata.Labels)
		node.Annotations = p.Spec.Template.Metadata.Annotations
		node.Spec.Taints = p.Spec.Template.Spec.Taints
		node.Status.Allocatable = corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewQuantity(assumedCPUs, resource.DecimalSI),
			corev1.ResourceMemory: resource.MustParse("24Gi"),
		}
		for name, amount := range node.Status.Allocatable {
			if most, limited := limits[name]; limited && most.Cmp(amount) <= 0 {
				node.Status.Allocatable[name], bounded = most, true
			}
		}
		e.Pool, e.Node, e.AnySize, e.Bounded, e.Limits = p.Name, asNew(node), true, bounded, limits
		e.Tailor = func(term requirements) []*evaluator.ExampleNode { return p.tailor(e, term, examples) }
	}
	return examples
}

// hasRoomFor reports whether the limits allow a node that has at least some resources. What the pool has already is
// not counted, since that includes the nodes which are on their way for placeholders.
func (p *NodePool) hasRoomFor(node corev1.ResourceList) bool {
	for name, most := range p.Spec.Limits {
		everyNodeHas := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == "nodes"
		if most.Cmp(node[name]) < 0 || everyNodeHas && most.IsZero() {
			return false
		}
	}
	return true
}

// nodeLimits returns the most that one node can have of some resources.
func (p *NodePool) nodeLimits() corev1.ResourceList {
	limits := corev1.ResourceList{}
	maps.Copy(limits, p.Spec.Limits)
	if slices.ContainsFunc(p.Spec.Template.Spec.Requirements, rulesOutGPUs) {
		limits["nvidia.com/gpu"], limits["amd.com/gpu"] = resource.Quantity{}, resource.Quantity{}
	}
	return limits
}

// withoutGPUs matches, by label, the values that AWS and Azure give only to instance types that have no GPU.
var withoutGPUs = map[string]*regexp.Regexp{
	"karpenter.k8s.aws/instance-category": regexp.MustCompile(`^[^gp]`),
	"karpenter.k8s.aws/instance-family":   regexp.MustCompile(`^[^gp]`),
	"karpenter.azure.com/sku-family":      regexp.MustCompile(`^[^N]`),
	corev1.LabelInstanceTypeStable:        regexp.MustCompile(`^([^gp]\d[a-z-]*\.[a-z\d-]+$|Standard_[^N])`),
}

func rulesOutGPUs(r corev1.NodeSelectorRequirement) bool {
	if r.Operator == corev1.NodeSelectorOpDoesNotExist {
		return isOfInstanceType(r.Key) && strings.Contains(r.Key, "-gpu-")
	}
	without := withoutGPUs[r.Key]
	return without != nil && r.Operator == corev1.NodeSelectorOpIn &&
		!slices.ContainsFunc(r.Values, func(value string) bool { return !without.MatchString(value) })
}

// choices returns the values that the requirements allow for each label. It leaves out the labels of instance types,
// of which not every combination exists.
func (p *NodePool) choices() map[string][]string {
	choices := map[string][]string{}
	defaults := map[string][]string{evaluator.CapacityTypeLabel: {"on-demand", "spot"}, corev1.LabelOSStable: {"linux"}}
	requirements := p.Spec.Template.Spec.Requirements
	for _, r := range requirements {
		if r.Operator == corev1.NodeSelectorOpIn && (len(r.Values) == 1 || !isOfInstanceType(r.Key)) {
			choices[r.Key] = r.Values
		}
	}
	for key, values := range defaults {
		if choices[key] == nil {
			choices[key] = values
		}
	}
	for key, values := range choices {
		if choices[key] = p.without(key, values); len(choices[key]) == 0 {
			delete(choices, key)
		}
	}
	return choices
}

// without returns those values of a label that no requirement rules out by name.
func (p *NodePool) without(label string, values []string) []string {
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool {
		return slices.ContainsFunc(p.Spec.Template.Spec.Requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == label && r.Operator == corev1.NodeSelectorOpNotIn && slices.Contains(r.Values, value)
		})
	})
}

// boundsSize reports whether a requirement may leave a pool only nodes that are smaller than its examples.
func boundsSize(r corev1.NodeSelectorRequirement) bool {
	if !isOfInstanceType(r.Key) || !slices.Contains([]corev1.NodeSelectorOperator{"In", "Lt", "Lte"}, r.Operator) {
		return false
	}
	switch r.Key[strings.LastIndex(r.Key, "-")+1:] {
	case "cpu":
		return !slices.ContainsFunc(r.Values, func(value string) bool {
			cpus, _ := strconv.Atoi(value)
			return cpus > assumedCPUs+1 || cpus > assumedCPUs && r.Operator != corev1.NodeSelectorOpLt
		})
	case "type", "name", "size", "memory":
		return true
	}
	return false
}

func isOfInstanceType(label string) bool {
	return strings.Contains(label, "/instance-") || strings.Contains(label, "/sku-")
}
