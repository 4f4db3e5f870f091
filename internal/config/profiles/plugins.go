package profiles

import "slices"

// The extension points that have plugins, as the file spells them.
const (
	multiPoint = "multiPoint"
	preEnqueue = "preEnqueue"
	queueSort  = "queueSort"
	preFilter  = "preFilter"
	filter     = "filter"
	postFilter = "postFilter"
	preScore   = "preScore"
	score      = "score"
	reserve    = "reserve"
	permit     = "permit"
	preBind    = "preBind"
	bind       = "bind"
)

// A plugin is one of kube-scheduler's, with the shipped policies that do its work.
type plugin struct {
	name   string
	points []string
	// policy has this order if it filters, and this weight if it scores.
	policy        string
	order, weight int64
	// precheck judges the pod alone, and is on whenever policy filters.
	precheck string
	// scorer does the plugin's scoring in place of policy, with a weight of 1, and takes the params.
	scorer string
	// builtIn is the point at which the plugin's work cannot be turned off.
	builtIn string
	args    func() arguments
}

const preemptionPlugin = "DefaultPreemption"

// plugins is kube-scheduler's default multiPoint list, in its order.
var plugins = []plugin{
	{name: "SchedulingGates", points: []string{preEnqueue}, builtIn: preEnqueue},
	{name: "PrioritySort", points: []string{queueSort}, builtIn: queueSort},
	{name: "NodeUnschedulable", points: []string{filter}, policy: "unschedulable", order: 10},
	{name: "NodeName", points: []string{filter}},
	{name: "TaintToleration", points: []string{filter, score}, policy: "taints", order: 20, weight: 3},
	{name: "NodeAffinity", points: []string{filter, score}, policy: "node_affinity", order: 30, weight: 2, args: argsOf[nodeAffinityArgs]},
	{name: "NodePorts", points: []string{filter}, policy: "host_ports", order: 40},
	{name: "NodeResourcesFit", points: []string{filter, score}, policy: "resources", order: 50, weight: 1, args: argsOf[fitArgs]},
	{name: "VolumeRestrictions", points: []string{filter}, policy: "volume_restrictions", order: 60},
	{name: "NodeVolumeLimits", points: []string{filter}, policy: "volume_limits", order: 61},
	{
		name: "VolumeBinding", points: []string{filter, score, reserve, preBind},
		policy: "volume_binding", order: 62, precheck: "volume_claims", scorer: "storage_capacity", args: argsOf[volumeArgs],
	},
	{name: "VolumeZone", points: []string{filter}, policy: "volume_zone", order: 63},
	{name: "PodTopologySpread", points: []string{filter, score}, policy: "topology_spread", order: 70, weight: 2, args: argsOf[spreadArgs]},
	{name: "InterPodAffinity", points: []string{filter, score}, policy: "pod_affinity", order: 80, weight: 2, args: argsOf[podAffinityArgs]},
	{
		name: "DynamicResources", points: []string{preEnqueue, filter, postFilter, score, reserve, preBind},
		policy: "devices", order: 90, weight: 2, precheck: "device_claims", args: argsOf[deviceArgs],
	},
	{name: preemptionPlugin, points: []string{preEnqueue, postFilter}, args: argsOf[preemptionArgs]},
	{name: "NodeResourcesBalancedAllocation", points: []string{score}, policy: "balanced_allocation", weight: 1, args: argsOf[balanceArgs]},
	{name: "ImageLocality", points: []string{score}, policy: "image_locality", weight: 1},
	{name: "DefaultBinder", points: []string{bind}, builtIn: bind},
	{name: "NodeDeclaredFeatures", points: []string{filter}, policy: "declared_features", order: 95},
	// kube-scheduler has this one only with a feature gate. The gang policy is on either way.
	{name: "GangScheduling", points: []string{preEnqueue, permit}},
}

// removedPlugins are gone from kube-scheduler, but older files still disable them.
var removedPlugins = []string{"AzureDiskLimits", "CinderLimits", "EBSLimits", "GCEPDLimits", "SelectorSpread"}

func findPlugin(name string) (plugin, bool) {
	i := slices.IndexFunc(plugins, func(p plugin) bool { return p.name == name })
	if i < 0 {
		return plugin{}, false
	}
	return plugins[i], true
}

// extends reports whether the plugin may be enabled at a point. Policies need
// no preparing, so anything may be listed at preFilter and preScore.
func (p plugin) extends(point string) bool {
	return point == multiPoint || point == preFilter || point == preScore || slices.Contains(p.points, point)
}
