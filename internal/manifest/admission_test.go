package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"

	"github.com/policyscheduler/policy-scheduler/internal/manifest/apiserver"
	"github.com/policyscheduler/policy-scheduler/internal/manifest/inventory"
	"github.com/policyscheduler/policy-scheduler/internal/yamljson"
)

func TestAdmissionAgreesWithAnAPIServer(t *testing.T) {
	text, err := os.ReadFile("testdata/admission.yaml")
	if err != nil {
		t.Fatal(err)
	}
	cp, err := controlplane.Start(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer cp.Stop()
	client := dynamic.NewForConfigOrDie(cp.Config)

	offline := load(t, string(text))
	wantEqual(t, offline.Warnings, nil)
	remaining := offline.Objects
	for s, err := range yamljson.Split(bytes.NewReader(text), MaxYAMLBytes) {
		if err != nil {
			t.Fatal(err)
		}
		got := remaining[0].(inventory.Object)
		remaining = remaining[1:]
		t.Run(got.GetName(), func(t *testing.T) {
			// Admission reads classes from caches, which may lag behind the server.
			var stored inventory.Object
			err := controlplane.Eventually(t.Context(), 10*time.Second, func(ctx context.Context) (err error) {
				if stored, err = create(ctx, client, s.Text, got, metav1.DryRunAll); err != nil {
					return err
				}
				return difference(placementFields(got), placementFields(stored))
			})
			if err != nil {
				t.Error(err)
			}
			if stored, err = create(t.Context(), client, s.Text, got); err != nil {
				t.Fatal(err)
			}
			exported, err := json.Marshal(stored)
			if err != nil {
				t.Fatal(err)
			}
			stored.SetManagedFields(nil)
			wantEqual(t, load(t, string(exported)).Objects[0].(inventory.Object), stored)
		})
	}
}

// create sends text as it was written, and returns the answer in like's type.
func create(ctx context.Context, client dynamic.Interface, text []byte, like inventory.Object, dryRun ...string) (inventory.Object, error) {
	var sent unstructured.Unstructured
	if err := yaml.Unmarshal(text, &sent); err != nil {
		return nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(sent.GroupVersionKind())
	answer, err := client.Resource(resource).Namespace(like.GetNamespace()).Create(ctx, &sent, metav1.CreateOptions{DryRun: dryRun})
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

// placementFields leaves out what the server sets and no scheduler reads.
func placementFields(obj inventory.Object) any {
	switch o := obj.(type) {
	case *corev1.Pod:
		spec := o.Spec.DeepCopy()
		spec.DNSPolicy, spec.SecurityContext, spec.EnableServiceLinks, spec.ServiceAccountName = "", nil, nil, ""
		for c := range apiserver.Containers(spec) {
			c.ImagePullPolicy, c.TerminationMessagePath, c.TerminationMessagePolicy = "", "", ""
		}
		return spec
	case *corev1.Node:
		return o.Status.Allocatable
	case *corev1.LimitRange:
		return o.Spec
	case *corev1.PersistentVolume:
		return o.Spec
	case *corev1.PersistentVolumeClaim:
		return []any{o.Spec, o.Status}
	case *storagev1.StorageClass:
		return []any{o.VolumeBindingMode, o.ReclaimPolicy}
	default:
		return obj.GetLabels()
	}
}

func TestExportedObjectsAreNotAdmittedAgain(t *testing.T) {
	result := load(t,
		`{kind: LimitRange, metadata: {name: l}, spec: {limits: [{type: Container, default: {cpu: 1}}]}}`,
		`{kind: PriorityClass, metadata: {name: p}, value: 7, globalDefault: true}`,
		`{kind: StorageClass, metadata: {name: s, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`,
		`{kind: PersistentVolumeClaim, metadata: {name: older, resourceVersion: "4"}}`,
		`{kind: Pod, metadata: {name: older, resourceVersion: "5"}, spec: {priority: 0, containers: [{name: c}]}}`)
	wantYAML(t, only[*corev1.Pod](t, result).Spec,
		`{priority: 0, containers: [{name: c}], schedulerName: default-scheduler, restartPolicy: Always, terminationGracePeriodSeconds: 30}`)
	wantEqual(t, only[*corev1.PersistentVolumeClaim](t, result).Spec.StorageClassName, nil)
}

func TestClassesApplyInAnyOrder(t *testing.T) {
	pod := only[*corev1.Pod](t, load(t, yamlPod,
		`{kind: PriorityClass, metadata: {name: high}, value: 9, globalDefault: true}`,
		`{kind: PriorityClass, metadata: {name: low}, value: 7, globalDefault: true}`))
	wantEqual(t, *pod.Spec.Priority, 7)
}

func TestMissingNamespaceIsAdded(t *testing.T) {
	wantEqual(t, only[*corev1.Namespace](t, load(t, yamlPod)).Labels, map[string]string{corev1.LabelMetadataName: "default"})
}
