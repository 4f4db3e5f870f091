package policytest

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// mapping is a part of a user's manifest. A nil one stands for something that is
// no mapping, which is left alone for the manifest reader to report.
type mapping map[string]any

// at returns the mapping at a path, and makes it if it is absent.
func (m mapping) at(path ...string) mapping {
	for _, key := range path {
		m.fill(key, map[string]any{})
		m, _ = m[key].(map[string]any)
	}
	return m
}

func (m mapping) fill(key string, value any) {
	if m != nil && m[key] == nil {
		m[key] = value
	}
}

// fillIn supplies what a manifest within a case may leave out.
func fillIn(object mapping) {
	switch object["kind"] {
	case "Node":
		fillNode(object)
	case "Pod":
		fillPod(object.at("spec"))
	case "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet":
		template := object.at("spec", "template")
		fillPod(template.at("spec"))
		template.at("metadata").fill("labels", map[string]any{"app": object.at("metadata")["name"]})
		object.at("spec").fill("selector", map[string]any{"matchLabels": template.at("metadata")["labels"]})
	case "Job":
		fillPod(object.at("spec", "template", "spec"))
	case "CronJob":
		fillPod(object.at("spec", "jobTemplate", "spec", "template", "spec"))
	}
}

func fillNode(node mapping) {
	node.at("metadata", "labels").fill(corev1.LabelHostname, node.at("metadata")["name"])
	status, key := node.at("status"), "allocatable"
	if status[key] == nil && status["capacity"] != nil {
		key = "capacity"
	}
	for name, amount := range map[string]string{"cpu": "4", "memory": "8Gi", "pods": "110"} {
		status.at(key).fill(name, amount)
	}
	status.fill("conditions", []any{map[string]any{"type": "Ready", "status": "True"}})
}

func fillPod(spec mapping) {
	spec.fill("containers", []any{map[string]any{}})
	for key, prefix := range map[string]string{"containers": "main", "initContainers": "init"} {
		containers, _ := spec[key].([]any)
		for i, item := range containers {
			container, _ := item.(map[string]any)
			mapping(container).fill("name", fmt.Sprintf("%s-%d", prefix, i))
			mapping(container).fill("image", "app")
		}
	}
}
