package scenario

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/policyscheduler/policy-scheduler/internal/manifest"
	"github.com/policyscheduler/policy-scheduler/internal/memcluster"
	"github.com/policyscheduler/policy-scheduler/internal/source"
)

// workloadKinds are the kinds that package manifest expands, if the scenario runs their controller.
var workloadKinds = []string{"Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job"}

// kindNamed returns the stable version of a built-in kind.
func kindNamed(kind string) (schema.GroupVersionKind, error) {
	for _, version := range scheme.Scheme.PrioritizedVersionsAllGroups() {
		if version.Version == "v1" && scheme.Scheme.Recognizes(version.WithKind(kind)) {
			return version.WithKind(kind), nil
		}
	}
	return schema.GroupVersionKind{}, fmt.Errorf("the cluster in memory has no kind %s", kind)
}

func decode(kind string, text []byte) (runtime.Object, error) {
	gvk, err := kindNamed(kind)
	if err != nil {
		return nil, err
	}
	object, err := scheme.Scheme.New(gvk)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, object)
	object.GetObjectKind().SetGroupVersionKind(gvk)
	return object, err
}

func kindOf(object runtime.Object) string { return object.GetObjectKind().GroupVersionKind().Kind }

// stored finds the object that o names. With no namespace, that is one of the whole cluster or of the default namespace.
func (m *memory) stored(o Object) (runtime.Object, error) {
	kind := m.storedKind(o.kind())
	object := m.Lookup(kind, o.namespace(), o.name())
	if object == nil && o.namespace() == "" {
		object = m.Lookup(kind, metav1.NamespaceDefault, o.name())
	}
	if object == nil {
		return nil, fmt.Errorf("%s is not found", o)
	}
	return object, nil
}

// Get returns the stored object with the kind and name of o.
func (m *memory) Get(_ context.Context, o Object) (Object, error) {
	object, err := m.stored(o)
	if err != nil {
		return nil, err
	}
	found, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err == nil {
		found["kind"] = o.kind()
	}
	return found, err
}

func (m *memory) create(ctx context.Context, o Object) error {
	o = runtime.DeepCopyJSON(o)
	o.fillDefaults()
	if err := fillOwners(ctx, m, o); err != nil {
		return err
	}
	if m.createCustom(o) {
		return nil
	}
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	object, err := decode(o.kind(), text)
	if err != nil {
		return fmt.Errorf("create %s: %w", o, err)
	}
	m.created++
	m.Advance(time.Millisecond)
	meta := object.(metav1.Object)
	meta.SetUID(types.UID(fmt.Sprint("created-", m.created)))
	switch o := object.(type) {
	case *corev1.ConfigMap:
		m.Set(o)
		m.reload(ctx, o)
		return nil
	case *corev1.PersistentVolume:
		if o.Status.Phase == "" && m.runs("persistentvolume-binder-controller") {
			o.Status.Phase = corev1.VolumeAvailable
		}
	}
	// Package manifest does the controllers' work on these only if no server has stored them.
	if o.kind() == "PersistentVolumeClaim" || o.kind() == "PodDisruptionBudget" {
		meta.SetResourceVersion("1")
	}
	if err := m.admit(object); err != nil {
		return fmt.Errorf("create %s: %w", o, err)
	}
	return m.runWorkloads()
}

// admit stores a new object with the defaults and admission that package manifest applies for an API server.
// What a controller would make for it is stored too, if the scenario runs any.
func (m *memory) admit(object runtime.Object) error {
	if strings.HasSuffix(kindOf(object), "WebhookConfiguration") {
		m.Set(object)
		return nil
	}
	loaded, err := m.loadOnto(object)
	if err != nil {
		return err
	}
	for _, made := range loaded {
		isOwn := kindOf(made) == kindOf(object) && made.(metav1.Object).GetName() == object.(metav1.Object).GetName()
		if isOwn || kindOf(object) == "Pod" && len(m.controllers) > 0 {
			m.storeNew(made)
		}
	}
	return nil
}

// loadOnto returns the objects that are new once this one is applied to the cluster.
func (m *memory) loadOnto(object runtime.Object) ([]runtime.Object, error) {
	var live []runtime.Object
	for _, other := range memcluster.List[runtime.Object](m.Cluster) {
		// Package manifest expands only a workload that has no pods. It gives them the same names each time.
		if kindOf(other) != "Pod" && !ofDeployment(other) && !isCustom(other) {
			live = append(live, other.DeepCopyObject())
		}
	}
	text, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	result, err := manifest.Options{Live: live, Stdin: bytes.NewReader(text)}.Load([]string{manifest.Stdin})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(result.Objects, func(loaded runtime.Object) bool {
		meta := loaded.(metav1.Object)
		madeUp := kindOf(loaded) == "Namespace" && kindOf(object) != "Namespace"
		return madeUp || m.Lookup(kindOf(loaded), meta.GetNamespace(), meta.GetName()) != nil
	}), nil
}

func (m *memory) storeNew(object runtime.Object) {
	object.(metav1.Object).SetCreationTimestamp(metav1.NewTime(m.Now()))
	if pod, ok := object.(*corev1.Pod); ok && len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonSchedulingGated},
		}
	}
	m.Set(object)
}

// ofDeployment reports whether an object is a Deployment's ReplicaSet.
func ofDeployment(object runtime.Object) bool {
	return kindOf(object) == "ReplicaSet" && metav1.GetControllerOf(object.(metav1.Object)) != nil
}

// runWorkloads makes the pods that the workloads lack.
func (m *memory) runWorkloads() error {
	if len(m.controllers) == 0 || m.kubelets { // see keepReplicas
		return nil
	}
	for _, object := range memcluster.List[runtime.Object](m.Cluster) {
		kind := kindOf(object)
		if !slices.Contains(workloadKinds, kind) || !m.runs(strings.ToLower(kind)+"-controller") || ofDeployment(object) {
			continue
		}
		written := object.DeepCopyObject()
		written.(metav1.Object).SetResourceVersion("")
		written.(metav1.Object).SetCreationTimestamp(metav1.Time{})
		loaded, err := m.loadOnto(written)
		if err != nil {
			return err
		}
		for _, made := range loaded {
			m.storeNew(made)
		}
	}
	return nil
}

func (m *memory) patch(ctx context.Context, o Object) error {
	object, err := m.stored(o)
	if err != nil {
		return err
	}
	before, err := json.Marshal(object)
	if err != nil {
		return err
	}
	patch, err := json.Marshal(o)
	if err != nil {
		return err
	}
	after, err := jsonpatch.MergePatch(before, patch)
	if err != nil {
		return err
	}
	var patched runtime.Object
	if isCustom(object) {
		patched, _, err = unstructured.UnstructuredJSONScheme.Decode(after, nil, nil)
	} else {
		patched, err = decode(o.kind(), after)
	}
	if err != nil {
		return fmt.Errorf("patch %s: %w", o, err)
	}
	meta := patched.(metav1.Object)
	if meta.GetDeletionTimestamp() != nil && len(meta.GetFinalizers()) == 0 && o.kind() != "Pod" {
		m.Delete(patched)
		return nil
	}
	m.Set(patched)
	if configMap, ok := patched.(*corev1.ConfigMap); ok {
		m.reload(ctx, configMap)
	}
	return m.runWorkloads()
}

func (m *memory) remove(ctx context.Context, o Object) error {
	object, err := m.stored(o)
	if err != nil {
		return err
	}
	if len(object.(metav1.Object).GetFinalizers()) > 0 {
		return m.terminate(ctx, o)
	}
	m.Delete(object)
	if configMap, ok := object.(*corev1.ConfigMap); ok {
		m.reload(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: configMap.Namespace, Name: configMap.Name}})
	}
	return m.runWorkloads()
}

func (m *memory) terminate(_ context.Context, o Object) error {
	object, err := m.stored(o)
	if err != nil {
		return err
	}
	object = object.DeepCopyObject()
	object.(metav1.Object).SetDeletionTimestamp(new(metav1.NewTime(m.Now())))
	m.Set(object)
	return nil
}

// reload follows a change to a ConfigMap. A broken edit leaves the last good content in force.
func (m *memory) reload(ctx context.Context, configMap *corev1.ConfigMap) {
	if configMap.Namespace != metav1.NamespaceSystem {
		return
	}
	offered := maps.Clone(m.lastGood)
	offered[configMap.Name] = configMap
	registry, err := source.Open(ctx, source.Options{
		Builtin: true, Profiles: m.profiles, ConfigMapObjects: slices.Collect(maps.Values(offered)),
	})
	if err == nil {
		m.lastGood = offered
		m.SetPolicies(registry.Current())
	}
}
