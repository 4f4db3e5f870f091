package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

const (
	storageClass = "disk.example.com" // also its provisioner
	selectedNode = "volume.kubernetes.io/selected-node"
)

func newStorageClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:        metav1.ObjectMeta{Name: storageClass},
		Provisioner:       storageClass,
		VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

// withVolume gives a pod a PersistentVolumeClaim. That and its volume have the pod's name.
func withVolume(pod *corev1.Pod) *corev1.Pod {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	return pod
}

func wantsVolume(pod *corev1.Pod) bool { return len(pod.Spec.Volumes) > 0 }

func newVolumeClaim(name string) *corev1.PersistentVolumeClaim {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new(storageClass),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: size},
		},
	}
}

// newVolume is for a claim, and only the claim's selected node reaches it.
func newVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	onNode := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{claim.Annotations[selectedNode]}},
	}}
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: storageClass, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
		ClaimRef:     &corev1.ObjectReference{Namespace: namespace, Name: claim.Name, UID: claim.UID},
		NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{onNode}}},
	}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: storageClass, VolumeHandle: claim.Name}
	return volume
}

func deleteVolume(ctx context.Context, client kubernetes.Interface, name string) error {
	core := client.CoreV1()
	return errors.Join(
		unlessDone(core.PersistentVolumeClaims(namespace).Delete(ctx, name, metav1.DeleteOptions{})),
		unlessDone(core.PersistentVolumes().Delete(ctx, name, metav1.DeleteOptions{})))
}

// provision plays the provisioner and the volume controller until ctx ends. A request that fails is made again in the next round.
func (s *stream) provision(ctx context.Context) error {
	core := s.client.CoreV1()
	for sleep(ctx, 100*time.Millisecond) {
		claims, err := core.PersistentVolumeClaims(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, claim := range claims.Items {
			if claim.Annotations[selectedNode] == "" {
				continue
			}
			s.checker.observeSelection(claim.Name, claim.Annotations[selectedNode])
			if claim.Spec.VolumeName != "" {
				continue
			}
			s.checker.observeUnbound(claim.Name)
			_, err := core.PersistentVolumes().Create(ctx, newVolume(&claim), metav1.CreateOptions{})
			if unlessDone(err) == nil {
				claim.Spec.VolumeName = claim.Name
				claim.Annotations["pv.kubernetes.io/bind-completed"] = "yes"
				_, _ = core.PersistentVolumeClaims(namespace).Update(ctx, &claim, metav1.UpdateOptions{})
			}
		}
	}
	return nil
}

func (c *checker) observeSelection(claim, node string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.volumes[claim] = node
}

// observeUnbound is told of a claim that has no volume yet, so that its pod can have no node.
func (c *checker) observeUnbound(claim string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.binds[claim] != nil {
		c.clashes = append(c.clashes, fmt.Sprintf("%s was bound before its volume", claim))
	}
}

// volumeNode returns the only node that reaches a pod's volume, or "" if none is selected.
func (c *checker) volumeNode(pod *corev1.Pod) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.volumes[pod.Name]
}

// pinned returns the pods, with a node selector on those whose volume ties them to a node.
func (c *checker) pinned(pods []*corev1.Pod) []*corev1.Pod {
	pods = slices.Clone(pods)
	for i, pod := range pods {
		if node := c.volumeNode(pod); node != "" {
			pods[i] = pod.DeepCopy()
			pods[i].Spec.NodeSelector = map[string]string{corev1.LabelHostname: node}
		}
	}
	return pods
}
