package manifest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

// server is a control plane, and the documents that it has stored.
type server struct {
	*controlplane.ControlPlane
	controllers *controlplane.Process
	stored      []string
}

func TestReaderAgreesWithAControlPlane(t *testing.T) {
	controlplane.RequireControllers(t)
	cp, err := controlplane.Start(t.Context(), "--disable-admission-plugins=TaintNodesByCondition,StorageObjectInUseProtection")
	if err != nil {
		t.Fatal(err)
	}
	defer cp.Stop()
	s := &server{ControlPlane: cp}
	s.controllers, err = cp.StartControllers("serviceaccount-controller", "deployment-controller", "replicaset-controller",
		"statefulset-controller", "daemonset-controller", "job-controller")
	if err != nil {
		t.Fatal(err)
	}
	defer s.controllers.Kill()

	for _, text := range documentsOf(t, "testdata/admission.yaml") {
		s.compare(t, text)
	}
	t.Run("refusals", s.compareRefusals)
	for _, text := range documentsOf(t, "testdata/workloads.yaml") {
		s.compare(t, text)
	}
}

func documentsOf(t *testing.T, path string) []string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(string(text), "\n---\n")
}

// read loads a document after those that are stored, and returns its object and what was made for it.
func (s *server) read(t *testing.T, text string) (*Result, []runtime.Object) {
	options := Options{Now: time.Now(), Stdin: strings.NewReader(strings.Join(append(s.stored, text), "\n---\n"))}
	result, err := options.Load([]string{Stdin})
	if err != nil {
		t.Fatal(err)
	}
	var written metav1.PartialObjectMetadata
	if err := yaml.Unmarshal([]byte(text), &written); err != nil {
		t.Fatal(err)
	}
	for i, object := range result.Objects {
		if object.(metav1.Object).GetName() == written.Name && object.GetObjectKind().GroupVersionKind().Kind == written.Kind {
			return result, result.Objects[i:]
		}
	}
	return result, nil
}

// eventually allows for admission's caches and for the controllers, which lag behind the server.
func (s *server) eventually(t *testing.T, check func(context.Context) error) {
	t.Helper()
	if err := controlplane.Eventually(t.Context(), 2*time.Minute, check, s.controllers); err != nil {
		t.Fatal(err)
	}
}

// compare stores a document. Its object, and the pod of a workload, must be as the reader makes them.
func (s *server) compare(t *testing.T, text string) {
	result, objects := s.read(t, text)
	wantEqual(t, result.Warnings, nil)
	got := objects[0].(inventory.Object)
	s.eventually(t, func(ctx context.Context) error {
		stored, err := s.create(ctx, text, got, metav1.DryRunAll)
		if err != nil {
			return err
		}
		return difference(visible(got), visible(stored))
	})
	stored, err := s.create(t.Context(), text, got)
	if err != nil {
		t.Fatal(err)
	}
	s.stored = append(s.stored, text)
	if w, isWorkload := apiserver.AsWorkload(got); isWorkload {
		if w.Template.Labels["app"] != "" {
			s.comparePod(t, got.GetName(), all[*corev1.Pod](&Result{Objects: objects})[0])
		}
		return
	}
	exported, err := json.Marshal(stored)
	if err != nil {
		t.Fatal(err)
	}
	stored.SetManagedFields(nil)
	wantEqual(t, load(t, string(exported)).Objects[0].(inventory.Object), stored)
}

func (s *server) comparePod(t *testing.T, app string, got *corev1.Pod) {
	var pods *corev1.PodList
	s.eventually(t, func(ctx context.Context) (err error) {
		pods, err = s.Client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{LabelSelector: "app=" + app})
		if err == nil && len(pods.Items) == 0 {
			return fmt.Errorf("%s has no pod", app)
		}
		return err
	})
	wantEqual(t, visible(got), visible(&pods.Items[0]))
}

func (s *server) compareRefusals(t *testing.T) {
	const ranges = `{apiVersion: v1, kind: LimitRange, metadata: {name: bounds, namespace: limited}, spec: {limits: [
		{type: Container, min: {memory: 10Mi}, default: {memory: 1Gi}, defaultRequest: {memory: 256Mi}, maxLimitRequestRatio: {cpu: 4}},
		{type: Pod, max: {memory: 3Gi}}]}}`
	s.compare(t, strings.ReplaceAll(ranges, "\t", " "))
	for resources, refused := range map[string]bool{
		`{requests: {cpu: 1}}`:                          false,
		`{requests: {memory: 2Gi}}`:                     true, // above the default limit
		`{limits: {cpu: 5}}`:                            true,
		`{requests: {memory: 1Mi}}`:                     true,
		`{requests: {cpu: 999m}}`:                       true, // the ratio
		`{limits: {memory: 2Gi}}`:                       false,
		`{limits: {memory: 2049Mi}}`:                    true, // with the other container
		`{requests: {cpu: 2}, limits: {cpu: 1}}`:        true,
		`{requests: {cpu: 0}, limits: {memory: 100Mi}}`: true,
	} {
		text := `{apiVersion: v1, kind: Pod, metadata: {name: tried, namespace: limited}, ` +
			`spec: {containers: [{name: a, image: i}, {name: b, image: i, resources: ` + resources + `}]}}`
		result, objects := s.read(t, text)
		if (len(objects) == 0) != refused || (len(result.LeftOut) > 0) != refused {
			t.Errorf("%s: want refused: %t; left out: %v", resources, refused, result.LeftOut)
		}
		s.eventually(t, func(ctx context.Context) error {
			_, err := s.create(ctx, text, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "limited"}}, metav1.DryRunAll)
			if (err != nil) != refused {
				return errors.Join(fmt.Errorf("%s: want refused: %t", resources, refused), err)
			}
			return nil
		})
	}
}

// create sends text as it was written, and returns the answer in like's type.
func (s *server) create(ctx context.Context, text string, like inventory.Object, dryRun ...string) (inventory.Object, error) {
	var sent unstructured.Unstructured
	if err := yaml.Unmarshal([]byte(text), &sent); err != nil {
		return nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(sent.GroupVersionKind())
	client := dynamic.NewForConfigOrDie(s.Config).Resource(resource).Namespace(like.GetNamespace())
	answer, err := client.Create(ctx, &sent, metav1.CreateOptions{DryRun: dryRun})
	if err != nil {
		return nil, err
	}
	encoded, err := answer.MarshalJSON()
	if err != nil {
		return nil, err
	}
	stored := inventory.KindOf(like).NewObject()
	return stored, json.Unmarshal(encoded, stored)
}

// random matches what differs from run to run: UIDs, times, and the generated ends of names and hashes.
var random = regexp.MustCompile(`"[0-9a-f-]{36}"|"\d{4}-[-0-9T:]+Z"|(["-])[bcdfghjklmnpqrstvwxz2456789]{5,10}\b`)

// visible returns, as JSON, all that a policy can read of a pod or its owner, and what placement uses of other kinds.
func visible(obj inventory.Object) []string {
	var fields any = obj.GetLabels()
	switch o := obj.DeepCopyObject().(type) {
	case *corev1.Pod:
		o.TypeMeta, o.ResourceVersion, o.ManagedFields = metav1.TypeMeta{}, "", nil
		fields = o
	case *corev1.Node:
		fields = o.Status.Allocatable
	case *corev1.LimitRange:
		fields = o.Spec
	case *corev1.PersistentVolume:
		fields = o.Spec
	case *corev1.PersistentVolumeClaim:
		fields = []any{o.Spec, o.Status}
	case *storagev1.StorageClass:
		fields = []any{o.VolumeBindingMode, o.ReclaimPolicy}
	}
	if _, isWorkload := apiserver.AsWorkload(obj); isWorkload {
		whole, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj) // API types always convert
		for _, path := range []string{"template", "volumeClaimTemplates", "jobTemplate.spec.template"} {
			unstructured.RemoveNestedField(whole, strings.Split("spec."+path, ".")...)
		}
		fields = []any{obj.GetLabels(), whole["spec"]}
	}
	text, _ := json.MarshalIndent(fields, "", " ") // API types always encode
	return strings.Split(random.ReplaceAllString(string(text), "$1?"), "\n")
}
