package volumes

import (
	"iter"
	"maps"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	csitranslation "k8s.io/csi-translation-lib"
	klog "k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/policyscheduler/policy-scheduler/evaluator/internal/facts"
	"github.com/policyscheduler/policy-scheduler/evaluator/internal/lookup"
)

// handle identifies a volume to its CSI driver.
type handle struct{ driver, id string }

// handles holds volume IDs by driver.
type handles map[string]map[string]struct{}

func (h handles) add(volume handle) {
	if volume.driver != "" {
		lookup.Add(h, volume.driver, volume.id)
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
func (s *Store) addHandles(all handles, pod *Use) {
	for _, volume := range pod.inline {
		all.add(volume)
	}
	for _, use := range pod.claims {
		claim := s.claims[lookup.In(pod.namespace, use.name)]
		if claim == nil {
			continue
		}
		if v := s.volumes[claim.Spec.VolumeName]; v != nil {
			all.add(v.handle)
		} else if class := s.classOf(claim); class != nil {
			driver, err := translator.GetCSINameFromInTreeName(class.Provisioner)
			if err != nil {
				driver = class.Provisioner
			}
			all.add(handle{driver, "claim " + claim.Namespace + "/" + claim.Name})
		}
	}
}

// attachedTo returns the volumes on a node. They are kept until its pods or their volumes change.
func (s *Store) attachedTo(node string) handles {
	attached := s.attached[node]
	if attached == nil {
		attached = s.handlesOf(maps.Keys(s.usedOn[node]))
		if s.detached[node] == 0 {
			s.addAttachments(attached, node)
		}
		lookup.Put(s.attached, node, attached, len(attached) > 0)
	}
	return attached
}

func (s *Store) addAttachments(all handles, node string) {
	for attachment := range s.attachedToNode[node] {
		if v := s.volumes[volumeOf(attachment)]; v != nil {
			all.add(v.handle)
		}
	}
}

func (s *Store) handlesOf(pods iter.Seq[*Use]) handles {
	all := handles{}
	for pod := range pods {
		s.addHandles(all, pod)
	}
	return all
}

func (s *Store) attachmentFacts(wanted, attached handles, node string) map[string]facts.Attachments {
	byDriver := map[string]facts.Attachments{}
	for driver, ids := range wanted {
		onNode, installed := s.installed[node][driver]
		count := facts.Attachments{
			InUse:     int64(len(attached[driver])),
			Limit:     onNode.limit,
			Installed: installed,
			Required:  ptr.Deref(s.drivers[driver].PreventPodSchedulingIfMissing, false),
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

func (s *Store) updateAttachment(attachment *storagev1.VolumeAttachment, exists bool) {
	if before := s.attachments[attachment.Name]; before != nil {
		lookup.Remove(s.attachedToNode, before.Spec.NodeName, before)
		lookup.Remove(s.attachedVolume, volumeOf(before), before)
		delete(s.attached, before.Spec.NodeName)
	}
	lookup.Put(s.attachments, attachment.Name, attachment, exists)
	if exists {
		lookup.Add(s.attachedToNode, attachment.Spec.NodeName, attachment)
		lookup.Add(s.attachedVolume, volumeOf(attachment), attachment)
		delete(s.attached, attachment.Spec.NodeName)
	}
}

// dropAttached has the nodes where a claim is in use count their volumes again.
func (s *Store) dropAttached(claim lookup.Name) {
	for _, node := range s.users[claim] {
		delete(s.attached, node)
	}
}
