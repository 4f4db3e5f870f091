package live

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// InstallationLabel selects the objects of every installation, whether from the manifests or the chart.
const InstallationLabel = "app.kubernetes.io/name=policy-scheduler"

// Installation is a scheduler that runs in the cluster.
type Installation struct {
	// Object is such as "Deployment policy-scheduler/policy-scheduler".
	Object string
	// PolicyNamespace is where it reads ConfigMaps. It is empty if that depends on a value that is not in the pod's spec.
	PolicyNamespace string

	args []string
}

// Installations returns the labelled Deployments or, if there is none, the labelled static pods in kube-system.
func Installations(ctx context.Context, client kubernetes.Interface) ([]Installation, error) {
	labelled := metav1.ListOptions{LabelSelector: InstallationLabel}
	deployments, err := client.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, labelled)
	if err != nil {
		return nil, err
	}
	var found []Installation
	for _, d := range deployments.Items {
		found = append(found, installationOf("Deployment", d.ObjectMeta, d.Spec.Template.Spec))
	}
	if len(found) > 0 {
		return found, nil
	}
	pods, err := client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, labelled)
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if _, static := pod.Annotations[corev1.MirrorPodAnnotationKey]; static {
			found = append(found, installationOf("static pod", pod.ObjectMeta, pod.Spec))
		}
	}
	return found, nil
}

func installationOf(kind string, meta metav1.ObjectMeta, spec corev1.PodSpec) Installation {
	in := Installation{Object: fmt.Sprintf("%s %s/%s", kind, meta.Namespace, meta.Name), PolicyNamespace: meta.Namespace}
	// The API server accepts no pod without a container.
	container := spec.Containers[max(0, slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == "scheduler" }))]
	variables := variablesOf(container, meta.Namespace)
	for _, arg := range slices.Concat(container.Command, container.Args) {
		in.args = append(in.args, variables.Replace(arg))
	}
	if namespace := in.Flag("policy-namespace"); strings.Contains(namespace, "$") {
		in.PolicyNamespace = ""
	} else if namespace != "" {
		in.PolicyNamespace = namespace
	}
	return in
}

// variablesOf expands $(NAME) as the kubelet would, for the values that the spec alone gives.
func variablesOf(container corev1.Container, namespace string) *strings.Replacer {
	var pairs []string
	for _, env := range slices.Backward(container.Env) { // the last of one name counts
		switch from := env.ValueFrom; {
		case from == nil:
			pairs = append(pairs, "$("+env.Name+")", env.Value)
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			pairs = append(pairs, "$("+env.Name+")", namespace)
		}
	}
	return strings.NewReplacer(pairs...)
}

// Flag returns the last value of one of the scheduler's flags, or "". It is not for switches.
func (in Installation) Flag(name string) (value string) {
	for i, arg := range in.args {
		if given, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			value = given
		} else if arg == "--"+name && i+1 < len(in.args) {
			value = in.args[i+1]
		}
	}
	return value
}

// TurnsOff reports whether the scheduler sets a switch to false.
func (in Installation) TurnsOff(name string) (off bool) {
	for _, arg := range in.args {
		if given, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			on, err := strconv.ParseBool(given)
			off = err == nil && !on
		} else if arg == "--"+name {
			off = false
		}
	}
	return off
}
