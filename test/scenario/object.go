package scenario

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// SchedulerName is the schedulerName of pods that do not give one.
const SchedulerName = "policy-scheduler"

// Object is a Kubernetes object of any kind in its JSON form. It may leave out
// apiVersion, the namespace, its owners' UIDs and what fillDefaults supplies.
type Object map[string]any

// reference returns the least that identifies an object.
func reference(kind, namespace, name string) Object {
	o := Object{"kind": kind, "metadata": map[string]any{"name": name}}
	if namespace != "" {
		o.fill(namespace, "metadata", "namespace")
	}
	return o
}

// withCopies replaces each object that has `copies: N` with N objects, named NAME-0 and so on.
func withCopies(objects []Object) []Object {
	var all []Object
	for _, o := range objects {
		copies, repeated := o["copies"].(float64)
		if !repeated {
			all = append(all, o)
		}
		for i := range int(copies) {
			one := Object(runtime.DeepCopyJSON(o))
			delete(one, "copies")
			one["metadata"].(map[string]any)["name"] = fmt.Sprint(o.name(), "-", i)
			all = append(all, one)
		}
	}
	return all
}

func (o Object) get(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(o, path...)
	return value
}

func (o Object) text(path ...string) string {
	s, _ := o.get(path...).(string)
	return s
}

func (o Object) fill(value any, path ...string) {
	if o.get(path...) == nil {
		_ = unstructured.SetNestedField(o, value, path...)
	}
}

func (o Object) kind() string      { return o.text("kind") }
func (o Object) name() string      { return o.text("metadata", "name") }
func (o Object) namespace() string { return o.text("metadata", "namespace") }

// String gives the kind and name.
func (o Object) String() string { return o.kind() + " " + o.name() }

// fillDefaults supplies what scenario files may leave out.
func (o Object) fillDefaults() {
	switch o.kind() {
	case "Node":
		o.fill(o.name(), "metadata", "labels", corev1.LabelHostname)
		for resource, amount := range map[string]string{"cpu": "4", "memory": "8Gi", "pods": "110"} {
			o.fill(amount, "status", "allocatable", resource)
		}
		o.fill(o.get("status", "allocatable"), "status", "capacity")
		o.fill([]any{map[string]any{"type": "Ready", "status": "True"}}, "status", "conditions")
	case "Pod":
		fillPodSpec(o, "spec")
	case "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet":
		fillPodSpec(o, "spec", "template", "spec")
	case "Job":
		fillPodSpec(o, "spec", "template", "spec")
		o.fill("Never", "spec", "template", "spec", "restartPolicy")
	case "CronJob":
		fillPodSpec(o, "spec", "jobTemplate", "spec", "template", "spec")
		o.fill("Never", "spec", "jobTemplate", "spec", "template", "spec", "restartPolicy")
	}
}

func fillPodSpec(o Object, path ...string) {
	o.fill(map[string]any{}, path...)
	spec := Object(o.get(path...).(map[string]any))
	spec.fill(SchedulerName, "schedulerName")
	spec.fill([]any{map[string]any{}}, "containers")
	if requests, ok := spec["requests"]; ok {
		Object(spec["containers"].([]any)[0].(map[string]any)).fill(requests, "resources", "requests")
		delete(spec, "requests")
	}
	for _, list := range []string{"initContainers", "containers"} {
		containers, _ := spec[list].([]any)
		for i, c := range containers {
			container := Object(c.(map[string]any))
			container.fill(fmt.Sprint(list[:1], i), "name")
			container.fill("pause", "image")
			requests, _ := container.get("resources", "requests").(map[string]any)
			for resource, amount := range requests {
				if strings.Contains(resource, "/") || strings.HasPrefix(resource, "hugepages-") {
					container.fill(amount, "resources", "limits", resource)
				}
			}
		}
	}
}
