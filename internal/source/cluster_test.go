package source

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/policyscheduler/policy-scheduler/binder"
	"github.com/policyscheduler/policy-scheduler/evaluator"
	"github.com/policyscheduler/policy-scheduler/internal/source/configmap"
)

// space is one test's namespace on a real API server.
type space struct {
	disk
	client    kubernetes.Interface
	namespace string
	api       typedcorev1.ConfigMapInterface
}

type files = map[string]string

// replica is a Registry that follows a space.
type replica struct {
	*Registry
	stop func()
}

func (s space) start(leading bool) replica {
	s.Helper()
	r := s.startWith(Options{}, func(*evaluator.PolicySet) {})
	r.SetLeading(leading)
	return r
}

// cluster returns the space as a cluster to follow, with a running binder for its events.
func (s space) cluster() *configmap.Cluster {
	events := binder.New(s.client, binder.Options{Instance: "test", Workers: 1})
	background(s.T, func(ctx context.Context) { _ = events.Run(ctx) })
	return &configmap.Cluster{Client: s.client, Namespace: s.namespace, Follow: true, Record: "filters", Events: events}
}

func (s space) startWith(opts Options, publish func(*evaluator.PolicySet)) replica {
	s.Helper()
	opts.ConfigMaps = s.cluster()
	r, err := Open(s.Context(), opts)
	s.must(err)
	return s.watch(r, publish)
}

func (s space) watch(r *Registry, publish func(*evaluator.PolicySet)) replica {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { r.Watch(ctx, publish) })
	stop := func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	s.await("true", func() string { return fmt.Sprint(r.Stats().Ready) })
	return replica{r, stop}
}

// copyOf returns the name of a ConfigMap's stored copy.
func (s space) copyOf(name string) string {
	s.Helper()
	list, err := s.api.List(s.Context(), metav1.ListOptions{LabelSelector: configmap.Label + "=last-good"})
	s.must(err)
	for _, object := range list.Items {
		if len(object.OwnerReferences) > 0 && object.OwnerReferences[0].UID == s.get(name).UID {
			return object.Name
		}
	}
	s.Fatalf("%s has no stored copy", name)
	return ""
}

func (s space) create(name string, data files) {
	s.Helper()
	_, err := s.api.Create(s.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: files{configmap.Label: "true"}}, Data: data}, metav1.CreateOptions{})
	s.must(err)
}

func (s space) patch(name, patch string) {
	s.Helper()
	_, err := s.api.Patch(s.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	s.must(err)
}

func (s space) edit(name, key, text string) {
	s.Helper()
	s.patch(name, fmt.Sprintf(`{"data": {%q: %q}}`, key, text))
}

func (s space) remove(name string) {
	s.Helper()
	s.must(s.api.Delete(s.Context(), name, metav1.DeleteOptions{}))
}

func (s space) get(name string) *corev1.ConfigMap {
	s.Helper()
	object, err := s.api.Get(s.Context(), name, metav1.GetOptions{})
	s.must(err)
	return object
}

func (s space) wantStatus(name, want string) {
	s.Helper()
	s.await(want, func() string { return "<" + s.get(name).Annotations[configmap.StatusAnnotation] + ">" })
}

func (s space) wantCopies(n int) {
	s.Helper()
	s.await(fmt.Sprintf("<%d>", n), func() string {
		list, err := s.api.List(s.Context(), metav1.ListOptions{LabelSelector: configmap.Label + "=last-good"})
		s.must(err)
		return fmt.Sprintf("<%d>", len(list.Items))
	})
}

func (s space) events() string {
	list, err := s.client.EventsV1().Events(s.namespace).List(s.Context(), metav1.ListOptions{})
	s.must(err)
	var text strings.Builder
	for _, e := range list.Items {
		fmt.Fprintln(&text, e.Regarding.Name, e.Type, e.Reason, e.Note)
	}
	return text.String()
}

// revisionOf is what ConfigMaps with these contents give, in this order.
func (s space) revisionOf(contents ...files) string {
	s.Helper()
	sources := make([]evaluator.Source, len(contents))
	for i, data := range contents {
		for name, text := range data {
			sources[i].Files = append(sources[i].Files, evaluator.File{Name: name, Data: []byte(text)})
		}
	}
	set, err := evaluator.Compile(s.Context(), nil, sources...)
	s.must(err)
	return set.Revision()
}

func (s space) wantInForce(r replica, contents ...files) {
	s.Helper()
	s.await(s.revisionOf(contents...), func() string { return fmt.Sprint(r.Current().Revision(), r.Problems()) })
}

// wantAfterRestart checks the first set that a new replica has, and what a command would read.
func (s space) wantAfterRestart(contents ...files) {
	s.Helper()
	r := s.start(false)
	defer r.stop()
	once, err := Open(s.Context(), Options{ConfigMaps: &configmap.Cluster{Client: s.client, Namespace: s.namespace}})
	s.must(err)
	if want := s.revisionOf(contents...); r.Current().Revision() != want || once.Current().Revision() != want || !slices.Equal(r.Problems(), once.Problems()) {
		s.Errorf("want revision %s; a replica has %s %q and a command %s %q", want, r.Current().Revision(), r.Problems(), once.Current().Revision(), once.Problems())
	}
}
