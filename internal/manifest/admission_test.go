package manifest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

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
