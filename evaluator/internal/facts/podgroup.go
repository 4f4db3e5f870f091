package facts

// PodGroup is the scheduling.k8s.io PodGroup that a pod names.
type PodGroup struct {
	Name         string   `json:"name" doc:"The group's name, in the pod's namespace."`
	Found        bool     `json:"found" doc:"Whether it exists."`
	MinCount     *int64   `json:"min_count,omitempty" doc:"The minCount of its gang policy; absent if it has another policy."`
	TopologyKeys []string `json:"topology_keys" doc:"The node labels of its topology constraints."`
	DisruptAll   bool     `json:"disrupt_all" doc:"Whether its disruption mode is all, so that its pods are to be evicted together."`
}
