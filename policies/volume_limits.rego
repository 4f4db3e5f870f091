# METADATA
# description: A node takes no more volumes of a CSI driver than it can attach, and none if it lacks a required driver.
# custom:
#   order: 61
#   preempt: true
#   stock: true
package scheduler.volume_limits

applies if count(input.claims) + count(input.disks) > 0

# The other inline volumes that a CSI driver has taken over.
applies if input.pod.spec.volumes[_].azureDisk

applies if input.pod.spec.volumes[_].azureFile

applies if input.pod.spec.volumes[_].cinder

applies if input.pod.spec.volumes[_].portworxVolume

applies if input.pod.spec.volumes[_].vsphereVolume

deny contains "node(s) exceed max volume count" if {
	some driver in input.attachments
	driver.new > 0
	driver.in_use + driver.new > driver.limit
}

deny contains sprintf("%s CSI driver is not installed on the node", [name]) if {
	some name, driver in input.attachments
	driver.required
	not driver.installed
}
