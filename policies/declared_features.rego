# METADATA
# description: From Kubernetes 1.36, a pod goes only to nodes that declare the kubelet features that it needs.
# custom:
#   order: 95
#   preempt: false
#   stock: true
package scheduler.declared_features

applies if {
	input.kubernetes_version.minor >= 36
	count(_needed) > 0
}

deny contains "node(s) didn't match Pod's required features" if {
	some feature in _needed
	not _declared(feature)
}

_declared(feature) if feature in input.node.status.declaredFeatures

_needed contains "RestartAllContainersOnContainerExits" if {
	input.pod.spec.containers[_].restartPolicyRules[_].action == "RestartAllContainers"
}

_needed contains "RestartAllContainersOnContainerExits" if {
	input.pod.spec.initContainers[_].restartPolicyRules[_].action == "RestartAllContainers"
}

_needed contains "UserNamespacesHostNetworkSupport" if {
	input.pod.spec.hostNetwork
	input.pod.spec.hostUsers == false
}

_needed contains "VolumeBindMountOptions" if input.pod.spec.containers[_].volumeMounts[_].bindMountOptions[0]

_needed contains "VolumeBindMountOptions" if input.pod.spec.initContainers[_].volumeMounts[_].bindMountOptions[0]
