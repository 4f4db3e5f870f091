package cluster

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
)

// handle identifies a volume to its CSI driver.
type handle struct{ driver, id string }

// handles holds volume IDs by driver.
type handles map[string]map[string]struct{}

func (h handles) add(volume handle) {
	if volume.driver != "" {
		addTo(h, volume.driver, volume.id)
	}
}

// installedDriver is an entry of a node's CSINode.
type installedDriver struct {
	limit *int64 // the most volumes that it can attach; nil for any number
}

func driversOf(csiNode *storagev1.CSINode) map[string]installedDriver {
	drivers := map[string]installedDriver{}
	for _, entry := range csiNode.Spec.Drivers {
		var driver installedDriver
		if entry.Allocatable != nil && entry.Allocatable.Count != nil {
			driver.limit = new(int64(*entry.Allocatable.Count))
		}
		drivers[entry.Name] = driver
	}
	return drivers
}

var translator = csitranslation.New()

// handleOf counts an in-tree volume under the CSI driver that has taken it over.
func handleOf(pv *corev1.PersistentVolume) handle {
	if pv != nil && translator.IsPVMigratable(pv) {
		pv, _ = translator.TranslateInTreePVToCSI(klog.Logger{}, pv) // one that no driver can attach does not count
	}
	if pv == nil || pv.Spec.CSI == nil {
		return handle{}
	}
	return handle{pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeHandle}
}

func inlineHandlesOf(pod *corev1.Pod) (inline []handle) {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if translator.IsInlineMigratable(v) {
			pv, _ := translator.TranslateInTreeInlineVolumeToCSI(klog.Logger{}, v, pod.Namespace)
			inline = append(inline, handleOf(pv))
		}
	}
	return inline
}

// addHandles adds a pod's volumes. A claim without one stands for the volume that it will get.
func (st *storage) addHandles(all handles, pod *Pod) {
	for _, volume := range pod.inline {
		all.add(volume)
	}
	for _, use := range pod.claims {
		claim := st.claims[objectName{pod.Namespace, use.name}]
		if claim == nil {
			continue
		}
		if v := st.volumes[claim.Spec.VolumeName]; v != nil {
			all.add(v.handle)
		} else if class := st.classOf(claim); class != nil {
			driver, err := translator.GetCSINameFromInTreeName(class.Provisioner)
			if err != nil {
				driver = class.Provisioner
			}
			all.add(handle{driver, "claim " + claim.Namespace + "/" + claim.Name})
		}
	}
}

// attachedTo returns the volumes on a node. They are kept until its pods or their volumes change.
func (st *storage) attachedTo(n *node) handles {
	if n.attached == nil {
		n.attached = handles{}
		for _, pod := range n.pods {
			st.addHandles(n.attached, pod)
		}
		for attachment := range st.attachedToNode[n.name] {
			if v := st.volumes[volumeOf(attachment)]; v != nil {
				n.attached.add(v.handle)
			}
		}
	}
	return n.attached
}

func (st *storage) attachmentFacts(wanted handles, n *node) map[string]facts.Attachments {
	if len(wanted) == 0 {
		return nil
	}
	attached := st.attachedTo(n)
	byDriver := map[string]facts.Attachments{}
	for driver, ids := range wanted {
		onNode, installed := st.installed[n.name][driver]
		count := facts.Attachments{
			InUse:     int64(len(attached[driver])),
			Limit:     onNode.limit,
			Installed: installed,
			Required:  ptr.Deref(st.drivers[driver].PreventPodSchedulingIfMissing, false),
		}
		for id := range ids {
			if _, there := attached[driver][id]; !there {
				count.New++
			}
		}
		byDriver[driver] = count
	}
	return byDriver
}

func volumeOf(attachment *storagev1.VolumeAttachment) string {
	if name := attachment.Spec.Source.PersistentVolumeName; name != nil {
		return *name
	}
	return ""
}

func (s *State) updateAttachment(attachment *storagev1.VolumeAttachment, exists bool) {
	st := &s.storage
	if before := st.attachments[attachment.Name]; before != nil {
		removeFrom(st.attachedToNode, before.Spec.NodeName, before)
		removeFrom(st.attachedVolume, volumeOf(before), before)
		s.dropAttachedOn(before.Spec.NodeName)
	}
	put(st.attachments, attachment.Name, attachment, exists)
	if exists {
		addTo(st.attachedToNode, attachment.Spec.NodeName, attachment)
		addTo(st.attachedVolume, volumeOf(attachment), attachment)
		s.dropAttachedOn(attachment.Spec.NodeName)
	}
}

func (s *State) dropAttachedOn(name string) {
	if n := s.byName[name]; n != nil {
		n.attached = nil
	}
}

// dropAttached has the nodes where a claim is in use count their volumes again.
func (st *storage) dropAttached(claim objectName) {
	for pod := range st.users[claim] {
		pod.node.attached = nil
	}
}
