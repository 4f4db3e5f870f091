package manifest

import (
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
	for i, s := range sections(text) {
		got := offline.Objects[i].(object)
		t.Run(got.GetName(), func(t *testing.T) {
			// Admission reads classes from caches, which may lag behind the server.
			var stored object
			err := controlplane.Eventually(t.Context(), 10*time.Second, func(ctx context.Context) (err error) {
				if stored, err = create(ctx, client, s.text, got, metav1.DryRunAll); err != nil {
					return err
				}
				return difference(placementFields(got), placementFields(stored))
			})
			if err != nil {
				t.Error(err)
			}
			if stored, err = create(t.Context(), client, s.text, got); err != nil {
				t.Fatal(err)
			}
			exported, err := json.Marshal(stored)
			if err != nil {
				t.Fatal(err)
			}
			stored.SetManagedFields(nil)
			wantEqual(t, load(t, string(exported)).Objects[0].(object), stored)
		})
	}
}

// create sends text as it was written, and returns the answer in like's type.
func create(ctx context.Context, client dynamic.Interface, text []byte, like object, dryRun ...string) (object, error) {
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
	stored := kindOf(like).newObject()
	return stored, json.Unmarshal(encoded, stored)
}

// placementFields leaves out what the server sets and no scheduler reads.
func placementFields(obj object) any {
	switch o := obj.(type) {
	case *corev1.Pod:
		spec := o.Spec.DeepCopy()
		spec.DNSPolicy, spec.SecurityContext, spec.EnableServiceLinks, spec.ServiceAccountName = "", nil, nil, ""
		for c := range containers(spec) {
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
