package config

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/evaluator"
)

func withProfile(fields string) string { return header + "profiles: [{" + fields + "}]" }

func withArgs(plugin, args string) string {
	return "pluginConfig: [{name: " + plugin + ", args: {" + args + "}}]"
}

// The fixture is the output of kube-scheduler 1.34's --write-config-to.
func TestKubeSchedulersDefaultsChangeNoPolicy(t *testing.T) {
	text, err := os.ReadFile("testdata/kube-scheduler-defaults.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := defaults()
	want.Profiles, want.Election.ResourceName = named("default-scheduler"), "kube-scheduler"
	want.Serving.ContentionProfiling = true
	if got, err := load(t, "", string(text)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v, %v\nwant %+v", got, err, want)
	}
}

func shipped(t *testing.T, profiles []evaluator.Profile) map[string]evaluator.PolicyInfo {
	t.Helper()
	set, err := evaluator.Compile(t.Context(), profiles, evaluator.Builtin())
	if err != nil {
		t.Fatal(err)
	}
	byName := map[string]evaluator.PolicyInfo{}
	for _, p := range set.Policies("") {
		byName[p.Name] = p
	}
	return byName
}

func TestProfileSettings(t *testing.T) {
	const affinity = "{requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}"
	const constraints = "[{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]"
	tests := []struct{ name, profile, want string }{
		{"no difference", `plugins: {multiPoint: {disabled: [{name: NodeName}, {name: EBSLimits}]}, permit: {disabled: [{name: '*'}]},
			preFilter: {enabled: [{name: NodePorts}]}, preScore: {disabled: [{name: '*'}]}},
			pluginConfig: [{name: NodePorts}, {name: NodeName, args: {}}, {name: NodeResourcesFit, args: null}]`, "null"},
		{"off everywhere", "plugins: {multiPoint: {disabled: [{name: VolumeBinding}, {name: NodeAffinity}]}}, " + withArgs("NodeAffinity", "addedAffinity: "+affinity),
			"{volume_binding: {mode: disabled}, volume_claims: {mode: disabled}, storage_capacity: {mode: disabled}, node_affinity: {mode: disabled}}"},
		{"off at one point", "plugins: {filter: {disabled: [{name: TaintToleration}]}, score: {disabled: [{name: NodeAffinity}, {name: ImageLocality}]}}",
			"{taints: {filter: false}, node_affinity: {weight: 0}, image_locality: {mode: disabled}}"},
		{"on at one point", "plugins: {multiPoint: {disabled: [{name: TaintToleration}]}, score: {enabled: [{name: TaintToleration, weight: 3}]}}",
			"{taints: {filter: false}}"},
		{"listed again without a weight", "plugins: {multiPoint: {enabled: [{name: TaintToleration}]}, score: {enabled: [{name: NodeAffinity}]}}",
			"{taints: {weight: 1}, node_affinity: {weight: 1}}"},
		{"score beats multiPoint", "plugins: {multiPoint: {enabled: [{name: ImageLocality, weight: 4}]}, score: {enabled: [{name: ImageLocality, weight: 7}]}}",
			"{image_locality: {weight: 7}}"},
		{"a point's own entries go first", "plugins: {filter: {enabled: [{name: TaintToleration}]}}", "{taints: {order: 10}, unschedulable: {order: 20}}"},
		{"disabled and enabled at a point goes last", "plugins: {filter: {disabled: [{name: InterPodAffinity}], enabled: [{name: InterPodAffinity}]}}",
			"{devices: {order: 80}, declared_features: {order: 90}, pod_affinity: {order: 95}}"},
		{"disabled and enabled in multiPoint goes last", "plugins: {multiPoint: {disabled: [{name: InterPodAffinity}], enabled: [{name: InterPodAffinity, weight: 2}]}}",
			"{devices: {order: 80}, declared_features: {order: 90}, pod_affinity: {order: 95}}"},
		{"all scores off", "plugins: {score: {disabled: [{name: '*'}], enabled: [{name: ImageLocality}]}}",
			"{taints: {weight: 0}, node_affinity: {weight: 0}, resources: {weight: 0}, topology_spread: {weight: 0}, pod_affinity: {weight: 0}, " +
				"devices: {weight: 0}, balanced_allocation: {mode: disabled}, storage_capacity: {mode: disabled}}"},
		{"the defaults of 1.37", `plugins: {multiPoint: {enabled: [{name: NodeDeclaredFeatures, weight: 0}, {name: VolumeBinding, weight: 0},
			{name: GangScheduling}]}, score: {enabled: [{name: DynamicResources, weight: 2}]}}, ` +
			withArgs("VolumeBinding", "shape: [{utilization: 0, score: 10}, {utilization: 100, score: 0}]"), "null"},
		{"declared features off", "plugins: {multiPoint: {disabled: [{name: NodeDeclaredFeatures}]}}", "{declared_features: {mode: disabled}}"},
		{"storage score", "plugins: {score: {enabled: [{name: VolumeBinding, weight: 5}]}}, " + withArgs("VolumeBinding", "shape: [{score: 1}]"),
			"{storage_capacity: {weight: 5, params: {shape: [{utilization: 0, score: 1}]}}}"},
		{"fit", withArgs("NodeResourcesFit", `ignoredResources: [a.io/b], ignoredResourceGroups: [c.io], scoringStrategy:
			{type: RequestedToCapacityRatio, resources: [{name: cpu}], requestedToCapacityRatio: {shape: [{utilization: 5}]}}`),
			`{resources: {params: {ignored_resources: [a.io/b], ignored_resource_groups: [c.io], strategy: RequestedToCapacityRatio,
			resources: [{name: cpu, weight: 1}], shape: [{utilization: 5, score: 0}]}}}`},
		{"strategy alone", withArgs("NodeResourcesFit", "scoringStrategy: {type: MostAllocated}"), "{resources: {params: {strategy: MostAllocated}}}"},
		{"balance", withArgs("NodeResourcesBalancedAllocation", "resources: [{name: cpu}, {name: a.io/gpu}]"), "{balanced_allocation: {params: {resources: [cpu, a.io/gpu]}}}"},
		{"added affinity", withArgs("NodeAffinity", "addedAffinity: "+affinity), "{node_affinity: {params: {added_affinity: " + affinity + "}}}"},
		{"pod affinity", withArgs("InterPodAffinity", "hardPodAffinityWeight: 0, ignorePreferredTermsOfExistingPods: true"),
			"{pod_affinity: {params: {hard_pod_affinity_weight: 0, ignore_preferred_terms_of_existing_pods: true}}}"},
		{"spread", withArgs("PodTopologySpread", "defaultingType: List, defaultConstraints: "+constraints),
			"{topology_spread: {params: {defaulting_type: List, default_constraints: " + constraints + "}}}"},
	}
	var all []evaluator.Profile
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			config, err := load(t, "", withProfile(test.profile))
			if err != nil {
				t.Fatal(err)
			}
			all = append(all, config.Profiles...)
			var want map[string]evaluator.Settings
			if err := yaml.UnmarshalStrict([]byte(test.want), &want); err != nil {
				t.Fatal(err)
			}
			if got, want := asJSON(t, config.Profiles[0].Settings), asJSON(t, want); got != want {
				t.Errorf("\n got %s\nwant %s", got, want)
			}
		})
	}
	shipped(t, all) // linking refuses a param that its policy lacks
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestAStarLeavesPoliciesThatAreNotPlugins(t *testing.T) {
	config, err := load(t, "", withProfile(`plugins: {multiPoint: {disabled: [{name: '*'}],
		enabled: [{name: SchedulingGates}, {name: PrioritySort}, {name: DefaultBinder}, {name: NodePorts}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	var on []string
	for name, p := range shipped(t, config.Profiles) {
		if p.Settings.Mode != "disabled" {
			on = append(on, name)
		}
	}
	slices.Sort(on)
	want := []string{"cronjob_isolation", "gang", "gang_eviction", "host_ports", "movable", "run_time"}
	if !slices.Equal(on, want) || !config.Profiles[0].Preemption.Disabled {
		t.Errorf("got %v and preemption %+v, want only %v", on, config.Profiles[0].Preemption, want)
	}
}

func TestPreemptionAndTimeouts(t *testing.T) {
	config, err := load(t, "", header+`profiles:
- schedulerName: a
  plugins: {postFilter: {disabled: [{name: '*'}]}}
  pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: 0}}, {name: DynamicResources, args: {filterTimeout: 0s}}]
- schedulerName: b
  pluginConfig:
  - {name: DefaultPreemption, args: {minCandidateNodesAbsolute: 0}}
  - {name: VolumeBinding, args: {bindTimeoutSeconds: 30}}
  - {name: DynamicResources, args: {filterTimeout: 2s, bindingTimeout: 2m}}
- schedulerName: c
`)
	want := defaults()
	want.Election.ResourceName, want.VolumeTimeouts = "a", map[string]time.Duration{"a": time.Nanosecond, "b": 30 * time.Second}
	want.Profiles = []evaluator.Profile{
		{Name: "a", DeviceTimeout: 365 * 24 * time.Hour, Preemption: &evaluator.PreemptionSettings{Disabled: true, MinCandidatePercent: 10, MinCandidates: 100}},
		{Name: "b", DeviceTimeout: 2 * time.Second, BindingTimeout: 2 * time.Minute, Preemption: &evaluator.PreemptionSettings{MinCandidatePercent: 10}},
		{Name: "c"},
	}
	if err != nil || !reflect.DeepEqual(config, want) {
		t.Errorf("\n got %s, %v\nwant %s", asJSON(t, config), err, asJSON(t, want))
	}
}

func expectRefusal(t *testing.T, profile, want string) {
	t.Helper()
	want = "c.yaml: profiles[0]." + want
	if _, err := load(t, "", withProfile(profile)); err == nil || !strings.HasPrefix(err.Error(), want) {
		t.Errorf("\n got %v\nwant %s", err, want)
	}
}

func TestPluginErrorsNameTheField(t *testing.T) {
	for lists, want := range map[string]string{
		"multiPoint: {enabled: [{name: Coscheduling}]}":             `multiPoint.enabled[0].name: unknown plugin "Coscheduling"`,
		"score: {disabled: [{name: taints}]}":                       `score.disabled[0].name: "taints" is a policy; its plugin is TaintToleration`,
		"filter: {enabled: [{name: EBSLimits}]}":                    "filter.enabled[0].name: EBSLimits was removed",
		"filter: {enabled: [{name: ImageLocality}]}":                "filter.enabled[0].name: ImageLocality is not a filter plugin",
		"filter: {enabled: [{name: NodePorts}, {name: NodePorts}]}": "filter.enabled[1].name: NodePorts is listed twice",
		"score: {enabled: [{name: NodeAffinity, weight: -1}]}":      "score.enabled[0].weight: -1",
		"multiPoint: {disabled: [{name: '*'}]}":                     "multiPoint.disabled: SchedulingGates cannot be turned off",
		"queueSort: {disabled: [{name: '*'}]}":                      "queueSort.disabled: PrioritySort cannot",
		"bind: {disabled: [{name: DefaultBinder}]}":                 "bind.disabled: DefaultBinder cannot",
		"preBind: {disabled: [{name: VolumeBinding}]}":              "preBind.disabled: VolumeBinding cannot filter without preBind",
	} {
		expectRefusal(t, "plugins: {"+lists+"}", "plugins."+want)
	}
	expectRefusal(t, "percentageOfNodesToScore: -1", "percentageOfNodesToScore: -1")
	expectRefusal(t, "pluginConfig: [{name: Mine}]", "pluginConfig[0].name: unknown plugin")
	expectRefusal(t, "pluginConfig: [{name: NodeName}, {name: NodeName}]", "pluginConfig[1].name: NodeName is listed twice")
	expectRefusal(t, "pluginConfig: [{name: NodeName, args: []}]", "pluginConfig[0].args: not a map")
}

func TestArgumentErrorsNameTheField(t *testing.T) {
	const (
		fit, balance, spread = "NodeResourcesFit", "NodeResourcesBalancedAllocation", "PodTopologySpread"
		ratio, shape         = "scoringStrategy: {type: RequestedToCapacityRatio", "scoringStrategy.requestedToCapacityRatio.shape"
		required, preferred  = "requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"
		rack                 = "maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule"
		badTerm              = "{matchExpressions: [{key: a, operator: Is}, {key: b, operator: In}]}"
	)
	for _, test := range []struct{ plugin, args, want string }{
		{"NodePorts", "a: b", "a: NodePorts has no such argument"},
		{fit, "scoringStrategy: {typ: a}", "scoringStrategy.typ: NodeResourcesFit has no such argument"},
		{fit, "scoringStrategy: {type: 1}", "scoringStrategy.type: found number"},
		{fit, "kind: NodeAffinityArgs", "kind: found"},
		{fit, "apiVersion: v1", "apiVersion: found"},
		{fit, "ignoredResources: [a b]", "ignoredResources[0]:"},
		{fit, "ignoredResourceGroups: [a/b]", "ignoredResourceGroups[0]:"},
		{fit, "scoringStrategy: {}", `scoringStrategy.type: found ""`},
		{fit, "scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 101}]}", "scoringStrategy.resources[0].weight: 101"},
		{fit, ratio + "}", shape + ": missing"},
		{fit, ratio + ", requestedToCapacityRatio: {shape: [{score: 11}]}}", shape + "[0].score: 11"},
		{fit, ratio + ", requestedToCapacityRatio: {shape: [{score: 1}, {score: 2}]}}", shape + "[1].utilization: 0 must be more"},
		{balance, "resources: [{name: cpu, weight: 2}]", "resources[0].weight: found 2"},
		{balance, "resources: [{name: cpu}, {name: cpu}]", "resources[1].name:"},
		{"NodeAffinity", "addedAffinity: {" + required + ": {}}", "addedAffinity." + required + ".nodeSelectorTerms: empty"},
		{"NodeAffinity", "addedAffinity: {" + required + ": {nodeSelectorTerms: [" + badTerm + "]}}", "addedAffinity." + required + ".nodeSelectorTerms[0].matchExpressions[0].operator:"},
		{"NodeAffinity", "addedAffinity: {" + preferred + ": [{weight: 1, preference: " + badTerm + "}]}", "addedAffinity." + preferred + "[0]."},
		{"NodeAffinity", "addedAffinity: {" + preferred + ": [{weight: -1}]}", "addedAffinity." + preferred + "[0].weight: -1"},
		{"InterPodAffinity", "hardPodAffinityWeight: 101", "hardPodAffinityWeight: 101"},
		{spread, "defaultingType: list", "defaultingType: found"},
		{spread, "defaultConstraints: [{" + rack + "}]", "defaultingType: must be List"},
		{spread, "defaultConstraints: [{}]", "defaultConstraints[0].maxSkew: 0"},
		{spread, "defaultConstraints: [{maxSkew: 1, topologyKey: a}]", "defaultConstraints[0].whenUnsatisfiable:"},
		{spread, "defaultConstraints: [{" + rack + ", labelSelector: {}}]", "defaultConstraints[0].labelSelector:"},
		{spread, "defaultConstraints: [{" + rack + "}, {" + rack + "}]", "defaultConstraints[1].topologyKey:"},
		{"DefaultPreemption", "minCandidateNodesPercentage: 101", "minCandidateNodesPercentage: 101"},
		{"DefaultPreemption", "minCandidateNodesPercentage: 0, minCandidateNodesAbsolute: 0", "minCandidateNodesAbsolute: cannot be 0"},
		{"VolumeBinding", "bindTimeoutSeconds: -1", "bindTimeoutSeconds: -1"},
		{"VolumeBinding", "shape: [{score: 11}]", "shape[0].score: 11"},
		{"DynamicResources", "filterTimeout: 5", "filterTimeout: 5 is not a duration"},
		{"DynamicResources", "bindingTimeout: 0s", "bindingTimeout: must be longer than 0s"},
	} {
		expectRefusal(t, withArgs(test.plugin, test.args), "pluginConfig[0].args."+test.want)
	}
}
