package facts

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PodMatch picks pods by labels and namespace.
type PodMatch struct {
	Selector          *metav1.LabelSelector `json:"selector,omitempty" doc:"A label selector. Without one no pod is counted; {} counts all."`
	Namespaces        []string              `json:"namespaces,omitempty" doc:"Namespaces to look in. With neither this nor namespace_selector: the pod's own."`
	NamespaceSelector *metav1.LabelSelector `json:"namespace_selector,omitempty" doc:"Adds the namespaces whose labels match; {} adds all."`
}

// Question is one entry of a policy's counts rule.
type Question struct {
	PodMatch
	AllOf              []PodMatch            `json:"all_of,omitempty" doc:"Counts only pods that match every entry; it may stand in place of selector."`
	IncludeTerminating bool                  `json:"include_terminating,omitempty" doc:"Also counts pods that are being deleted or have been chosen as victims."`
	NodeSelector       *metav1.LabelSelector `json:"node_selector,omitempty" doc:"A label selector that limits the nodes."`
	HonorNodeAffinity  bool                  `json:"honor_node_affinity,omitempty" doc:"Limits the nodes to those that the pod's nodeSelector and required node affinity allow."`
	HonorTaints        bool                  `json:"honor_taints,omitempty" doc:"Limits the nodes to those whose NoSchedule and NoExecute taints the pod tolerates, as the taints filter judges it."`
	TopologyKey        string                `json:"topology_key,omitempty" doc:"The node label that defines domains. Without one, all nodes form one domain."`
	Sum                string                `json:"sum,omitempty" doc:"A resource whose requests are added up in place of a head count."`
	GroupBy            string                `json:"group_by,omitempty" doc:"A pod label, or metadata.namespace, by which the answer's groups splits the total."`
}

// Answer is the reply to a Question. Only eligible nodes, those within the
// question's limits that have its topology key, contribute pods and domains.
type Answer struct {
	Here            int64 `json:"here" doc:"The count in this node's domain; 0 if has_domain is false."`
	OnNode          int64 `json:"on_node" doc:"The count on this very node, eligible or not."`
	HasDomain       bool  `json:"has_domain" doc:"Whether this node has the topology key."`
	HereAllocatable int64 `json:"here_allocatable" doc:"As allocatable, but of this node's domain alone; 0 if has_domain is false."`

	Total       int64            `json:"total" doc:"The count over all domains."`
	Groups      map[string]int64 `json:"groups" doc:"The count over all domains for each value of group_by. A value whose count is 0 is absent."`
	Min         int64            `json:"min" doc:"The smallest count of any domain; 0 if there is none."`
	Domains     int64            `json:"domains" doc:"The number of domains."`
	Nodes       int64            `json:"nodes" doc:"The number of eligible nodes."`
	Allocatable int64            `json:"allocatable" doc:"The eligible nodes' allocatable amount of the summed resource, or of pods."`
	Self        bool             `json:"self" doc:"Whether the pod being placed would itself be counted."`

	FeasibleDomains int64 `json:"feasible_domains" only:"score" doc:"The number of domains with an eligible node that passed every filter."`
	FeasibleNodes   int64 `json:"feasible_nodes" only:"score" doc:"The number of nodes within the question's limits that passed every filter, with or without the topology key."`
	FeasibleKeyless int64 `json:"feasible_keyless" only:"score" doc:"How many of feasible_nodes lack the topology key."`
}
