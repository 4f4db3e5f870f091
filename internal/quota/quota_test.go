package quota

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/policyscheduler/policy-scheduler/test/support/controlplane"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse[T any](t *testing.T, spec string) *T {
	t.Helper()
	object := new(T)
	must(t, yaml.UnmarshalStrict([]byte(`{metadata: {name: x, namespace: default}, spec: {`+spec+`}}`), object))
	return object
}

// samples returns pods and claims that differ in what they use, and in their scopes.
func samples(t *testing.T) (objects []metav1.Object) {
	with := func(resources string) string {
		return `containers: [{name: c, image: i, resources: {` + resources + `}}]`
	}
	small := with(`limits: {cpu: 1, memory: 1Gi}`)
	for _, spec := range []string{
		with(``), small, with(`requests: {cpu: 1}`), with(`requests: {cpu: 0}`), with(`requests: {cpu: 1}, limits: {cpu: 3, memory: 3Gi}`),
		with(`limits: {cpu: 1, memory: 1Gi, x.io/gpu: 2, hugepages-2Mi: 4Mi, ephemeral-storage: 2Gi}`),
		small + `, initContainers: [{name: i, image: i}]`,
		small + `, initContainers: [{name: i, image: i, restartPolicy: Always, resources: {limits: {cpu: 1, memory: 1Gi}}}]`,
		with(``) + `, resources: {limits: {cpu: 2, memory: 1Gi}}`,
		small + `, activeDeadlineSeconds: 5`, small + `, priorityClassName: high`,
		small + `, affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: k, namespaceSelector: {}}]}}`,
	} {
		objects = append(objects, parse[corev1.Pod](t, spec))
	}
	const disk = `accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}`
	for _, spec := range []string{disk, disk + `, storageClassName: fast`, disk + `, volumeAttributesClassName: high`} {
		objects = append(objects, parse[corev1.PersistentVolumeClaim](t, spec))
	}
	for _, request := range []string{
		`exactly: {deviceClassName: gpu}`, `exactly: {deviceClassName: gpu, allocationMode: All}`,
		`firstAvailable: [{name: a, deviceClassName: gpu, count: 2}, {name: b, deviceClassName: gpu, count: 3}]`,
	} {
		objects = append(objects, parse[resourcev1.ResourceClaim](t, `devices: {requests: [{name: r, `+request+`}]}`))
	}
	return objects
}

func TestRefusalsAreTheServers(t *testing.T) {
	cp, err := controlplane.Start(t.Context())
	must(t, err)
	defer cp.Stop()
	_, err = cp.Client.SchedulingV1().PriorityClasses().Create(t.Context(),
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: "high"}}, metav1.CreateOptions{})
	must(t, err)
	try := func(ctx context.Context, namespace string, object metav1.Object) (metav1.Object, error) {
		dry := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		object.SetNamespace(namespace)
		switch o := object.(type) {
		case *corev1.Pod:
			return cp.Client.CoreV1().Pods(namespace).Create(ctx, o, dry)
		case *corev1.PersistentVolumeClaim:
			return cp.Client.CoreV1().PersistentVolumeClaims(namespace).Create(ctx, o, dry)
		}
		return cp.Client.ResourceV1().ResourceClaims(namespace).Create(ctx, object.(*resourcev1.ResourceClaim), dry)
	}
	objects, defaulted := samples(t), []metav1.Object{}
	for _, object := range objects {
		must(t, controlplane.Eventually(t.Context(), time.Minute, func(ctx context.Context) error {
			stored, err := try(ctx, "default", object) // admission learns of the PriorityClass a little later
			if err == nil {
				defaulted = append(defaulted, stored)
			}
			return err
		}))
	}

	byClass := func(rest string) string {
		return `hard: {pods: 0}, scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: ` + rest + `}]}`
	}
	for i, spec := range []string{
		`hard: {cpu: 1, memory: 1Gi}`, `hard: {requests.cpu: 1, requests.memory: 1Gi}`, `hard: {limits.cpu: 1, limits.memory: 1Gi}`,
		`hard: {cpu: 0}`, `hard: {pods: 0, count/pods: 0}`,
		`hard: {requests.x.io/gpu: 1, hugepages-2Mi: 2Mi, requests.hugepages-2Mi: 2Mi}`, `hard: {x.io/gpu: 1, limits.x.io/gpu: 1}`,
		`hard: {ephemeral-storage: 1Gi, requests.ephemeral-storage: 1Gi, limits.ephemeral-storage: 1Gi}`,
		`hard: {pods: 0}, scopes: [BestEffort]`, `hard: {cpu: 0}, scopes: [NotBestEffort, NotTerminating]`,
		`hard: {pods: 0}, scopes: [Terminating]`, `hard: {pods: 0}, scopes: [CrossNamespacePodAffinity]`,
		byClass(`In, values: [high]`), byClass(`NotIn, values: [high]`), byClass(`Exists`), byClass(`DoesNotExist`),
		`hard: {requests.storage: 1Gi, persistentvolumeclaims: 0, count/persistentvolumeclaims: 0}`,
		`hard: {fast.storageclass.storage.k8s.io/requests.storage: 1Gi, fast.storageclass.storage.k8s.io/persistentvolumeclaims: 0}`,
		`hard: {requests.storage: 1Gi}, scopeSelector: {matchExpressions: [{scopeName: VolumeAttributesClass, operator: In, values: [high]}]}`,
		`hard: {gpu.deviceclass.resource.k8s.io/devices: 1}`, `hard: {count/resourceclaims.resource.k8s.io: 0}`,
	} {
		quota := parse[corev1.ResourceQuota](t, spec)
		quota.Namespace = fmt.Sprint("n", i)
		store(t, cp, quota)
		account := New([]runtime.Object{quota}, nil).accounts[quota.Namespace][0]
		for j, object := range objects {
			got := account.check([]metav1.Object{defaulted[j]})
			must(t, controlplane.Eventually(t.Context(), 20*time.Second, func(ctx context.Context) error {
				_, want := try(ctx, quota.Namespace, object)
				if (got == nil) != (want == nil) || got != nil && !strings.HasSuffix(want.Error(), got.Error()) {
					return fmt.Errorf("%s, sample %d: got %q, want %q", spec, j, fmt.Sprint(got), fmt.Sprint(want))
				}
				return nil
			}))
		}
	}
}

// store creates a quota in a new namespace, with the status that its controller would give it.
func store(t *testing.T, cp *controlplane.ControlPlane, quota *corev1.ResourceQuota) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: quota.Namespace}}
	_, err := cp.Client.CoreV1().Namespaces().Create(t.Context(), namespace, metav1.CreateOptions{})
	must(t, err)
	quotas := cp.Client.CoreV1().ResourceQuotas(quota.Namespace)
	stored, err := quotas.Create(t.Context(), quota, metav1.CreateOptions{})
	must(t, err)
	stored.Status = corev1.ResourceQuotaStatus{Hard: quota.Spec.Hard, Used: corev1.ResourceList{}}
	for name := range quota.Spec.Hard {
		stored.Status.Used[name] = count(0)
	}
	_, err = quotas.UpdateStatus(t.Context(), stored, metav1.UpdateOptions{})
	must(t, err)
}
