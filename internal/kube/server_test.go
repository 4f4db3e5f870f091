package kube

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/policyscheduler/policy-scheduler/internal/kinds"
)

// streamingServer is an API server that sends first lists as streams, which a real one does only with
// a newer etcd than the tests have. A plain list fails the test. Of the optional kinds it has only PodGroups.
type streamingServer struct {
	t      *testing.T
	client kubernetes.Interface
	kinds  map[string]schema.GroupVersionKind // by the path of the collection
	bound  chan string                        // "POD on NODE", for each bind

	// gitVersion is the answer to /version. If it is empty, that request is forbidden.
	gitVersion string
	// beforeLastPod, if set, is called before the last pod of each list is sent.
	beforeLastPod func()

	mu       sync.Mutex // guards the fields below
	objects  []runtime.Object
	revision int
	expired  chan struct{} // closed to end the watches of pods with 410 Gone
}

func newStreamingServer(t *testing.T, objects ...runtime.Object) *streamingServer {
	s := &streamingServer{
		t: t, kinds: map[string]schema.GroupVersionKind{}, bound: make(chan string, 100), gitVersion: "v1.37.0",
		objects: withNamespace(objects), revision: 1, expired: make(chan struct{}),
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.client = kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
	for _, kind := range kinds.All(s.client) {
		s.kinds[kind.Client.Get().Resource(kind.Resource).URL().Path] = kindOf(kind.Example)
	}
	return s
}

func kindOf(object runtime.Object) schema.GroupVersionKind {
	known, _, _ := scheme.Scheme.ObjectKinds(object)
	return known[0]
}

// replaceUnseen changes the objects and tells no watch, as if the history had been compacted.
func (s *streamingServer) replaceUnseen(objects ...runtime.Object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = withNamespace(objects)
	s.revision++
	close(s.expired)
	s.expired = make(chan struct{})
}

func (s *streamingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	kind, isCollection := s.kinds[r.URL.Path]
	switch {
	case r.URL.Path == "/version" && s.gitVersion == "":
		w.WriteHeader(http.StatusForbidden)
	case r.URL.Path == "/version":
		send(w, version.Info{GitVersion: s.gitVersion})
	case r.URL.Path == "/apis/scheduling.k8s.io/v1beta1":
		send(w, metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "podgroups"}}})
	case strings.HasSuffix(r.URL.Path, "/binding"):
		s.bind(w, r)
	case r.Method != http.MethodGet:
		send(w, struct{}{}) // a condition or an event
	case !isCollection:
		w.WriteHeader(http.StatusNotFound)
	case r.URL.Query().Get("watch") != "true":
		s.t.Errorf("a plain list: %s", r.URL)
		w.WriteHeader(http.StatusInternalServerError)
	default:
		s.watch(w, r, kind)
	}
}

func (s *streamingServer) bind(w http.ResponseWriter, r *http.Request) {
	var binding corev1.Binding
	body, err := io.ReadAll(r.Body)
	if err == nil {
		_, _, err = scheme.Codecs.UniversalDeserializer().Decode(body, nil, &binding)
	}
	if err != nil {
		s.t.Errorf("bad binding: %v", err)
	}
	s.bound <- path.Base(path.Dir(r.URL.Path)) + " on " + binding.Target.Name
	w.WriteHeader(http.StatusCreated)
}

func (s *streamingServer) watch(w http.ResponseWriter, r *http.Request, kind schema.GroupVersionKind) {
	s.mu.Lock()
	objects := slices.DeleteFunc(slices.Clone(s.objects), func(o runtime.Object) bool { return kindOf(o) != kind })
	revision := strconv.Itoa(s.revision)
	expired := s.expired
	s.mu.Unlock()
	if kind.Kind != "Pod" {
		expired = nil
	}

	if r.URL.Query().Get("sendInitialEvents") == "true" {
		s.stream(w, kind, objects, revision)
	}
	w.(http.Flusher).Flush()
	select {
	case <-expired:
		status := apierrors.NewResourceExpired("too old resource version").Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		sendEvent(w, watch.Error, &status)
	case <-r.Context().Done():
	}
}

// stream sends a list: each object as added, and then the bookmark that ends it.
func (s *streamingServer) stream(w http.ResponseWriter, kind schema.GroupVersionKind, list []runtime.Object, revision string) {
	for i, object := range list {
		if kind.Kind == "Pod" && i == len(list)-1 && s.beforeLastPod != nil {
			s.beforeLastPod()
		}
		object = object.DeepCopyObject()
		object.GetObjectKind().SetGroupVersionKind(kind)
		object.(metav1.Object).SetResourceVersion(revision)
		sendEvent(w, watch.Added, object)
	}
	end := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
		ResourceVersion: revision, Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"},
	}}
	end.SetGroupVersionKind(kind)
	sendEvent(w, watch.Bookmark, end)
}

func sendEvent(w http.ResponseWriter, change watch.EventType, object runtime.Object) {
	send(w, metav1.WatchEvent{Type: string(change), Object: runtime.RawExtension{Object: object}})
	w.(http.Flusher).Flush()
}

// send ignores errors, which only say that the client has gone.
func send(w http.ResponseWriter, value any) { _ = json.NewEncoder(w).Encode(value) }

func withNamespace(objects []runtime.Object) []runtime.Object {
	return append(objects, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}})
}
