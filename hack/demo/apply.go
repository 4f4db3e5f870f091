package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

const namespace = metav1.NamespaceDefault

// applyFolder creates the objects in a folder's YAML files, in order of name.
// It also creates what controllers would make of them, since not every source
// of a control plane supplies kube-controller-manager.
func applyFolder(ctx context.Context, client kubernetes.Interface, dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".yaml" {
			if err := applyFile(ctx, client, filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func applyFile(ctx context.Context, client kubernetes.Interface, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	documents := yaml.NewYAMLReader(bufio.NewReader(file))
	for number := 1; ; number++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = create(ctx, client, document)
		}
		if err != nil {
			return fmt.Errorf("%s: document %d: %w", path, number, err)
		}
	}
}

func create(ctx context.Context, client kubernetes.Interface, document []byte) error {
	object, kind, err := scheme.Codecs.UniversalDeserializer().Decode(document, nil, nil)
	if err != nil {
		return err
	}
	switch object := object.(type) {
	case *corev1.Node:
		_, err = client.CoreV1().Nodes().Create(ctx, object, metav1.CreateOptions{})
	case *corev1.Pod:
		_, err = client.CoreV1().Pods(namespace).Create(ctx, object, metav1.CreateOptions{})
	case *appsv1.Deployment:
		err = createDeployment(ctx, client, object)
	case *batchv1.CronJob:
		err = createCronJob(ctx, client, object)
	default:
		err = fmt.Errorf("the demo cannot create a %s", kind.Kind)
	}
	return err
}

func createDeployment(ctx context.Context, client kubernetes.Interface, deployment *appsv1.Deployment) error {
	deployment, err := client.AppsV1().Deployments(namespace).Create(ctx, deployment, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	spec := deployment.Spec
	set, err := client.AppsV1().ReplicaSets(namespace).Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: childOf(deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"), "1"),
		Spec:       appsv1.ReplicaSetSpec{Replicas: spec.Replicas, Selector: spec.Selector, Template: spec.Template},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return createPods(ctx, client, set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), set.Spec.Template, *set.Spec.Replicas)
}

func createCronJob(ctx context.Context, client kubernetes.Interface, cronJob *batchv1.CronJob) error {
	cronJob, err := client.BatchV1().CronJobs(namespace).Create(ctx, cronJob, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	job, err := client.BatchV1().Jobs(namespace).Create(ctx, &batchv1.Job{
		ObjectMeta: childOf(cronJob, batchv1.SchemeGroupVersion.WithKind("CronJob"), "1"),
		Spec:       cronJob.Spec.JobTemplate.Spec,
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return createPods(ctx, client, job, batchv1.SchemeGroupVersion.WithKind("Job"), job.Spec.Template, *job.Spec.Parallelism)
}

func createPods(ctx context.Context, client kubernetes.Interface, owner metav1.Object, kind schema.GroupVersionKind,
	template corev1.PodTemplateSpec, count int32,
) error {
	for i := range count {
		pod := &corev1.Pod{ObjectMeta: childOf(owner, kind, fmt.Sprint(i)), Spec: template.Spec}
		pod.Labels, pod.Annotations = template.Labels, template.Annotations
		if _, err := client.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

func childOf(owner metav1.Object, kind schema.GroupVersionKind, suffix string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            owner.GetName() + "-" + suffix,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)},
	}
}
