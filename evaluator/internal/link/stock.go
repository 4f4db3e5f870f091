package link

import (
	"errors"
	"reflect"

	corev1 "k8s.io/api/core/v1"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/policy"
)

// isStock reports whether autoscalers apply a policy's filter too. What the policy says of itself holds for
// its own params only: an autoscaler knows nothing of an added affinity, for instance.
func isStock(d definition, settings policy.Settings) bool {
	if settings.Stock == nil || !*settings.Stock {
		return false
	}
	deny := d.Rules[policy.Deny]
	if overridden := settings.Stock != d.Settings.Stock; overridden || deny == nil {
		return true
	}
	for name, value := range settings.Params {
		changed := !reflect.DeepEqual(value, d.Settings.Params[name])
		if changed && deny.InputReads().Reaches(facts.Path{{Name: "params"}, {Name: name}}) {
			return false
		}
	}
	return true
}

// exampleNodesKey is the key of data that describes the nodes of pools which may have none.
const exampleNodesKey = "example_nodes"

// exampleNodes decodes data.example_nodes, and warns of each entry that it leaves out.
func (l *linker) exampleNodes() (nodes []*corev1.Node) {
	for layer := len(l.bundles) - 1; layer >= 0; layer-- {
		data := l.bundles[layer].data
		value, defined := data.root[exampleNodesKey]
		if !defined {
			continue
		}
		entries, isList := value.([]any)
		if !isList {
			l.warn(layer, data.origins[exampleNodesKey].pos(), "data.%s is ignored, because it is not a list of Nodes",
				exampleNodesKey)
		}
		for i, entry := range entries {
			node := &corev1.Node{}
			err := policy.DecodeStrict(entry, node)
			if err == nil && (len(node.Labels) == 0 || len(node.Status.Allocatable) == 0) {
				err = errors.New("it needs metadata.labels and status.allocatable")
			}
			if err != nil {
				l.warn(layer, data.origins[exampleNodesKey].pos(), "data.%s[%d] is ignored: %v", exampleNodesKey, i,
					err)
				continue
			}
			nodes = append(nodes, node)
		}
		break
	}
	return nodes
}
