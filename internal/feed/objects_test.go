package feed

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// server is one test's use of a real API server. Each test has an API group of its own, with the kind Window.
type server struct {
	*testing.T
	*controlplane.ControlPlane
	group string
}

func TestObjects(t *testing.T) {
	t.Parallel()
	cp, err := controlplane.Start(t.Context())
	must(t, err)
	t.Cleanup(cp.Stop)
	t.Run("side by side", func(t *testing.T) {
		for name, test := range map[string]func(server){
			"follow": followsObjects, "reload": survivesReloads, "late": followsItsDefinition, "rights": namesTheMissingRight,
			"huge": refusesTooMuch, "mistakes": explainsMistakes, "once": readsOnce, "owners": looksUpOwners,
			"deep": cutsADeepObject, "stray": notesStrayKeys, "defaults": usesADefaultOnlyForAKindThatMayCome,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(server{t, cp, name + ".example.com"})
			})
		}
	})
	t.Run("slow", func(t *testing.T) { outlastsASlowServer(server{t, cp, "slow.example.com"}) })
}

func (s server) cluster(config *rest.Config) *Cluster {
	c, err := NewCluster(config)
	must(s.T, err)
	return c
}

func (s server) rig() *rig { return newRig(s.T, Servers{Cluster: s.cluster(s.Config)}) }

// feed returns a file that feeds the test's windows to data.w.
func (s server) feed(more string) string {
	return fmt.Sprintf("w: {objects: {apiVersion: %s/v1, kind: Window, %s}}\n", s.group, more)
}

func (s server) resource(group, name, namespace string) dynamic.ResourceInterface {
	version := schema.GroupVersion{Group: group, Version: "v1"}
	return dynamic.NewForConfigOrDie(s.Config).Resource(version.WithResource(name)).Namespace(namespace)
}

// apply tries until the server has the object's kind.
func (s server) apply(resource, text string) {
	s.Helper()
	object := &unstructured.Unstructured{}
	must(s.T, yaml.Unmarshal([]byte(text), object))
	client := s.resource(object.GroupVersionKind().Group, resource, object.GetNamespace())
	must(s.T, controlplane.Eventually(s.Context(), patience, func(ctx context.Context) error {
		_, err := client.Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: "test"})
		return err
	}))
}

func (s server) define(scope string) {
	s.Helper()
	s.apply("customresourcedefinitions", fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: windows.%s}, spec: {group: %[1]s, scope: %s, names: {kind: Window, plural: windows}, versions: [
    {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		s.group, scope))
	must(s.T, controlplane.Eventually(s.Context(), patience, func(ctx context.Context) error {
		_, err := s.cluster(s.Config).discover(ctx, &evaluator.ObjectFeed{APIVersion: s.group + "/v1", Kind: "Window"})
		return err
	}))
}

func (s server) window(metadata, rack string) {
	s.Helper()
	s.apply("windows", fmt.Sprintf("{apiVersion: %s/v1, kind: Window, metadata: {%s}, spec: {rack: %q}}", s.group, metadata, rack))
}

const racks = "{key: w.spec.rack | some key, w in data.w}"

func followsObjects(s server) {
	s.define("Namespaced")
	s.window("name: one, namespace: default, labels: {planned: sure}", "a")
	s.window("name: two, namespace: kube-public, labels: {planned: sure}", "b")
	all, some := s.rig(), s.rig()
	all.use(s.feed(""), `[`+racks+`, [w.metadata.managedFields | some w in data.w], {w.kind | some w in data.w}]`)
	some.use(s.feed("namespace: default, selector: planned"), racks)
	all.sees(`[{"default/one":"a","kube-public/two":"b"},[],["Window"]]`)
	some.sees(`{"default/one":"a"}`)

	s.window("name: one, namespace: default", "c")
	s.window("name: three, namespace: default, labels: {planned: sure}", "d")
	must(s.T, s.resource(s.group, "windows", "kube-public").Delete(s.Context(), "two", metav1.DeleteOptions{}))
	all.sees(`[{"default/one":"c","default/three":"d"},[],["Window"]]`)
	some.sees(`{"default/three":"d"}`)
	if status := all.reports("w", "is fine"); status.Entries != 2 || status.File != "test/test.feed.yaml" {
		s.Errorf("the status is %+v", status)
	}
}

func survivesReloads(s server) {
	s.define("Cluster")
	s.window("name: one, labels: {planned: sure}", "a")
	s.window("name: two", "b")
	r := s.rig()
	r.use(s.feed(""), racks)
	r.sees(`{"one":"a","two":"b"}`)
	r.use(s.feed(""), "count(data.w)")
	r.sees("2")
	r.use(s.feed("selector: planned"), racks)
	r.sees(`{"one":"a"}`)
	// The first and the third set came with their feed's content. The second found its feed running.
	if firsts, replaced := r.counts(); firsts != "[1 0 1]" || replaced != 2 {
		s.Errorf("the sets came with %s updates, and the feed was listed %d times", firsts, replaced)
	}
	r.use("{}", "0")
	r.reports("w", "no such feed")
}

func followsItsDefinition(s server) {
	r := s.rig()
	r.use(s.feed(""), racks)
	r.reports("w", "feed w has not been read, so rules that read data.w fail: the cluster has no API late.example.com/v1")
	r.says("policy show failed")
	s.define("Cluster")
	s.window("name: one", "a")
	r.sees(`{"one":"a"}`)
	r.reports("w", "is fine")

	definitions := s.resource("apiextensions.k8s.io", "customresourcedefinitions", "")
	must(s.T, definitions.Delete(s.Context(), "windows."+s.group, metav1.DeleteOptions{}))
	r.reports("w", "feed w fails, and keeps its last values")
	r.sees(`{}`)
}

func namesTheMissingRight(s server) {
	s.define("Cluster")
	s.window("name: one", "a")
	grant := func(verbs string) {
		s.apply("clusterroles", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: feeds},
  rules: [{apiGroups: [rights.example.com], resources: [windows], verbs: [`+verbs+`]}]}`)
	}
	s.apply("clusterrolebindings", `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: feeds},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: feeds}, subjects: [{kind: User, name: reader}]}`)
	config := rest.CopyConfig(s.Config)
	config.Impersonate.UserName = "reader"
	r := newRig(s.T, Servers{Cluster: s.cluster(config)})
	r.use(strings.Replace(s.feed("every: 1s"), "}}", "}, default: {}}", 1), racks)
	r.says("has not been read yet") // a default does not stand in for a right
	r.reports("w", `the right to list windows.rights.example.com is missing; `+
		`grant {apiGroups: ["rights.example.com"], resources: [windows], verbs: [list, watch]} in a ClusterRole`)
	grant("list")
	r.reports("w", "the right to watch windows.rights.example.com is missing")
	s.window("name: one", "b")
	r.sees(`{"one":"b"}`) // each retry lists
	grant("list, watch")
	r.reports("w", "is fine")
	if log := r.logged(); strings.Count(log, "\n") != 3 {
		s.Errorf("want one line for each of three states, got:\n%s", log)
	}
}

func refusesTooMuch(s server) {
	s.define("Cluster")
	limited := func(entries int) *rig {
		cluster := s.cluster(s.Config)
		cluster.limits.entries, cluster.limits.bytes = entries, 1<<20
		r := newRig(s.T, Servers{Cluster: cluster})
		r.use(s.feed(""), "object.keys(data.w)")
		return r
	}
	s.window("name: one", strings.Repeat("a", 600<<10))
	few, small := limited(1), limited(10)
	few.reports("w", "is fine")
	small.reports("w", "is fine")
	s.window("name: two", strings.Repeat("a", 600<<10))
	few.reports("w", "keeps its last values: it is too large: it has more than 1 entries")
	small.reports("w", "keeps its last values: it is too large: it has more than 1 MiB")
	few.sees(`["one"]`)
	small.sees(`["one"]`)
	limited(10).reports("w", "fail: it is too large: it has more than 1 MiB")
}

func explainsMistakes(s server) {
	cluster := s.cluster(s.Config)
	for _, test := range []struct{ apiVersion, kind, namespace, want string }{
		{"v1", "Secret", "", errSecrets.Error()},
		{"v1", "SECRETS", "default", errSecrets.Error()},
		{"/v1", "Secret", "", errSecrets.Error()},
		{"../api", "Secret", "", "is not an apiVersion"},
		{"v1/secrets", "Secret", "", "the cluster has no API"},
		{"v1", "configmaps", "", "did you mean ConfigMap?"},
		{"v1", "Window", "", "v1 has no kind Window"},
		{"v1", "Node", "default", "Node objects are in no namespace"},
		{"v1", "Binding", "", "Binding objects cannot be listed"},
		{"apps/v1", "Scale", "", "apps/v1 has no kind Scale"},
	} {
		_, err := cluster.discover(s.Context(), &evaluator.ObjectFeed{APIVersion: test.apiVersion, Kind: test.kind, Namespace: test.namespace})
		if err == nil || !strings.Contains(err.Error(), test.want) {
			s.Errorf("%+v: got %v", test, err)
		}
	}
}

func usesADefaultOnlyForAKindThatMayCome(s server) {
	r := s.rig()
	r.use(fmt.Sprintf("w: {objects: {apiVersion: %s/v1, kind: Windwo}, default: {}}", s.group), racks)
	r.sees("{}") // nothing shows the slip until the definition is installed
	s.define("Cluster")
	r.reports("w", "rules that read data.w fail: defaults.example.com/v1 has no kind Windwo; did you mean Window?")
	r.says("has not been read yet")

	for objects, want := range map[string]bool{
		"apiVersion: unheard-of.example.com/v1, kind: Window":             true,
		"apiVersion: defaults.example.com/v1, kind: Freeze":               false,
		"apiVersion: defaults.example.com/v2, kind: Freeze":               false,
		"apiVersion: networking.k8s.io/v1, kind: Firewall":                false,
		"apiVersion: defaults.example.com/v1, kind: windows":              false,
		"apiVersion: defaults.example.com/v2, kind: Window":               false,
		"apiVersion: default.example.com/v1, kind: Window":                false,
		"apiVersion: defaults.example.com/v1, kind: Window, namespace: a": false,
		"apiVersion: v1, kind: Deployment":                                false,
		"apiVersion: app/v1, kind: Deployment":                            false,
		"apiVersion: networking.k8s.io/v1, kind: Ingres":                  false,
	} {
		feeds := compile(s.T, "w: {objects: {"+objects+"}, default: {}}", racks).Feeds()
		troubled := new(Snapshot).Read(s.Context(), Servers{Cluster: s.cluster(s.Config)}, feeds)
		if len(troubled) != 1 || troubled[0].Defaulted != want {
			s.Errorf("%s: got %+v, want the default: %t", objects, troubled, want)
		}
	}
}

func cutsADeepObject(s server) {
	s.define("Cluster")
	deep := func(name string) {
		s.apply("windows", fmt.Sprintf("{apiVersion: %s/v1, kind: Window, metadata: {name: %s}, spec: {rack: z, more: %s}}",
			s.group, name, strings.Repeat("[{a: ", 60)+"1"+strings.Repeat("}]", 60)))
	}
	deep("listed")
	r := s.rig()
	r.use(s.feed(""), racks)
	r.reports("w", "what is nested more than 100 deep reads as null, as in listed")
	deep("watched")
	s.window("name: one", "a")
	r.sees(`{"listed":"z","one":"a","watched":"z"}`)
	s.window("name: listed", "b")
	s.window("name: watched", "b")
	r.reports("w", "is fine")
}

func notesStrayKeys(s server) {
	s.define("Cluster")
	s.window("name: ip-10-0-0-1", "a")
	r := s.rig()
	r.use(s.feed(""), "data.w[input.node.metadata.name].spec.rack")
	r.reports("w", `no key names a node; the first is "ip-10-0-0-1"`)
	s.window(`name: "n"`, "b")
	r.sees(`"b"`)
	r.reports("w", "is fine")
}

func readsOnce(s server) {
	s.define("Namespaced")
	s.window("name: one, namespace: default", "a")
	s.window("name: two, namespace: default", "b")
	written := &unstructured.Unstructured{}
	must(s.T, yaml.Unmarshal([]byte("{apiVersion: once.example.com/v1, kind: Window, metadata: {name: two}, spec: {rack: c}}"), written))
	snapshot := Snapshot{Objects: []*unstructured.Unstructured{written}}
	set := compile(s.T, s.feed("")+"x: {objects: {apiVersion: absent.example.com/v1, kind: X}}", racks)
	troubled := snapshot.Read(s.Context(), Servers{Cluster: s.cluster(s.Config)}, set.Feeds())
	if len(troubled) != 1 || !strings.Contains(troubled[0].Problem(), "feed x has not been read") {
		s.Errorf("the troubled feeds are %+v", troubled)
	}
	if written.GetUID() == "" {
		s.Error("the written object did not take the stored one's UID")
	}
	r := s.rig()
	r.SetPolicies(set, snapshot.Contents(set, nil)...)
	r.sees(`{"default/one":"a","default/two":"c"}`)
}

func looksUpOwners(s server) {
	s.define("Namespaced")
	s.window("name: one, namespace: default, labels: {planned: sure}", "a")
	s.window("name: two, namespace: default", "b")
	r := s.rig()
	r.use(s.feed("selector: planned")+"x: {objects: {apiVersion: absent.example.com/v1, kind: X}, default: {}}", racks)
	r.reports("w", "is fine")
	r.reports("x", "has its default value")
	_, err := r.readers.LookUpOwner(s.Context(), "default", metav1.OwnerReference{APIVersion: "absent.example.com/v1", Kind: "X"})
	if err == nil || !strings.Contains(err.Error(), "in feed x: the cluster has no API") {
		s.Errorf("in an unread feed: got %v", err)
	}
	cancelled, cancel := context.WithCancel(s.Context())
	cancel()
	one := metav1.OwnerReference{APIVersion: s.group + "/v1", Kind: "Window", Name: "one"}
	if _, err := r.readers.LookUpOwner(cancelled, "default", one); err == nil {
		s.Error("a request that failed gave no error")
	}
	for key, want := range map[string]bool{"default/one": true, "default/two": false, "default/a,b=c": false, "kube-public/one": false} {
		namespace, name, _ := strings.Cut(key, "/")
		found, err := r.readers.LookUpOwner(s.Context(), namespace, metav1.OwnerReference{APIVersion: s.group + "/v2", Kind: "Window", Name: name})
		if (found != nil) != want || err != nil {
			s.Errorf("%s: got %v, %v", key, found, err)
		}
	}
}

func outlastsASlowServer(s server) {
	s.define("Cluster")
	s.window("name: one", "a")
	cluster := s.cluster(s.Config)
	cluster.limits.time = 2 * time.Second
	r := newRig(s.T, Servers{Cluster: cluster})
	r.readers.firstWait = time.Millisecond
	must(s.T, s.PauseEtcd())
	r.use(s.feed(""), racks)
	r.says("policy show failed") // the set is in force without its feed
	r.reports("w", "the API server did not answer within 2s")
	must(s.T, s.ResumeEtcd())
	r.sees(`{"one":"a"}`)
}
