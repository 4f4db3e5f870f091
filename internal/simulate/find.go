package simulate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Scope says where to look for a name that comes without a namespace.
type Scope struct {
	// Only is the namespace that the user named. No other is looked in.
	Only string
	// First is looked in before the default namespace and all others, if Only is empty.
	First string
}

// shortNames are kubectl's for pods and workloads.
var shortNames = map[string]string{
	"pod": "po", "deployment": "deploy", "replicaset": "rs", "replicationcontroller": "rc",
	"statefulset": "sts", "daemonset": "ds", "job": "", "cronjob": "cj",
}

// namesKind reports whether word is one of kubectl's spellings of kind, such as deploy or deployments.apps.
func namesKind(word, kind string) bool {
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	kind = strings.ToLower(kind)
	return word != "" && (word == kind || word == kind+"s" || word == shortNames[kind])
}

// kindNamed returns, in lower case, the built-in kind that word names, or "".
func kindNamed(word string) string {
	for kind := range shortNames {
		if namesKind(word, kind) {
			return kind
		}
	}
	return ""
}

// IsKind reports whether word is one of kubectl's names for pods, or for a built-in workload.
func IsKind(word string) bool { return kindNamed(word) != "" }

// Find returns the pod called NAME, NAMESPACE/NAME or KIND/NAME. Since generated names are hard to guess,
// a workload's name stands for one of its pods, a pending one if there is any.
// If a namespace is called like a kind and has a match, it is meant, unless the scope names another.
func Find(objects []runtime.Object, ref string, scope Scope) (*corev1.Pod, error) {
	prefix, name, qualified := strings.Cut(ref, "/")
	if !qualified {
		name = ref
	}
	matches := podsCalled(objects, name, func(string) bool { return true })
	if !qualified {
		if len(matches) == 0 {
			return nil, fmt.Errorf("there is no pod %q, nor a workload of that name with pods", ref)
		}
		return scope.pick(matches, name)
	}
	inNamespace := firstIn(matches, prefix)
	if inNamespace != nil && (scope.Only == "" || scope.Only == prefix) {
		return inNamespace, nil
	}
	ofKind := podsCalled(objects, name, func(kind string) bool { return namesKind(prefix, kind) })
	if len(ofKind) > 0 {
		return scope.pick(ofKind, name)
	}
	switch kind := kindNamed(prefix); {
	case kind == "pod":
		return nil, fmt.Errorf("there is no pod %q", name)
	case kind != "":
		return nil, fmt.Errorf("there is no %s %q with pods", kind, name)
	case scope.Only != "" && scope.Only != prefix:
		return nil, fmt.Errorf("%q is neither in the namespace %s that --namespace names, nor a KIND/NAME with pods", ref, scope.Only)
	case len(matches) == 0:
		return nil, fmt.Errorf("there is no pod %q, nor a workload of that name with pods", ref)
	}
	return Scope{Only: prefix}.pick(matches, name)
}

// pick returns the first of the matches in the namespace that is meant. There must be at least one.
func (s Scope) pick(matches []*corev1.Pod, name string) (*corev1.Pod, error) {
	meant := cmp.Or(s.Only, s.First, metav1.NamespaceDefault)
	pod := firstIn(matches, meant)
	if s.Only == "" {
		pod = cmp.Or(pod, firstIn(matches, metav1.NamespaceDefault))
	}
	if pod != nil {
		return pod, nil
	}
	var namespaces []string
	for _, match := range matches {
		namespaces = append(namespaces, match.Namespace)
	}
	slices.Sort(namespaces)
	namespaces = slices.Compact(namespaces)
	if s.Only != "" || len(namespaces) > 1 {
		return nil, fmt.Errorf("there is no pod %s/%s; the name is found in these namespaces: %s", meant, name, some(namespaces))
	}
	return matches[0], nil
}

func firstIn(pods []*corev1.Pod, namespace string) *corev1.Pod {
	for _, pod := range pods {
		if pod.Namespace == namespace {
			return pod
		}
	}
	return nil
}

// podsCalled returns the pods of this name, and then those whose controller, or its controller, has it.
// Among the latter, pending ones come first.
func podsCalled(objects []runtime.Object, name string, wanted func(kind string) bool) []*corev1.Pod {
	isMeant := func(owner *metav1.OwnerReference) bool { return owner.Name == name && wanted(owner.Kind) }
	children := map[types.UID]bool{}
	for _, object := range objects {
		if meta, ok := object.(metav1.Object); ok {
			if owner := metav1.GetControllerOfNoCopy(meta); owner != nil && isMeant(owner) {
				children[meta.GetUID()] = true
			}
		}
	}
	var named, pending, others []*corev1.Pod
	for _, pod := range podsOf(objects) {
		owner := metav1.GetControllerOfNoCopy(pod)
		switch {
		case pod.Name == name && wanted("Pod"):
			named = append(named, pod)
		case owner == nil || !isMeant(owner) && !children[owner.UID]:
		case needsNode(pod):
			pending = append(pending, pod)
		default:
			others = append(others, pod)
		}
	}
	return slices.Concat(named, pending, others)
}
