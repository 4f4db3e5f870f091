apiVersion: v1
kind: Node
metadata:
  name: $NODE
  uid: $ID-52c1-4f0e-9d57-3a8b6c1d2e4f
  resourceVersion: "1$ID"
  creationTimestamp: "2030-01-01T08:00:00Z"
  annotations: {node.alpha.kubernetes.io/ttl: "0", volumes.kubernetes.io/controller-managed-attach-detach: "true"}
  labels:
    kubernetes.io/arch: amd64
    kubernetes.io/hostname: $NODE
    kubernetes.io/os: linux
    node.kubernetes.io/instance-type: m6i.4xlarge
    topology.kubernetes.io/region: eu-west-1
    topology.kubernetes.io/zone: eu-west-1-$ZONE
spec: {podCIDR: 10.64.0.0/24, providerID: "aws:///eu-west-1/i-0$ID"}
status:
  addresses: [{address: 10.0.0.1, type: InternalIP}, {address: $NODE, type: Hostname}]
  allocatable: {cpu: 15890m, ephemeral-storage: "95491281146", memory: 61767436Ki, pods: "110"}
  capacity: {cpu: "16", ephemeral-storage: 104779756Ki, memory: 64766732Ki, pods: "110"}
  conditions:
  - &condition {type: Ready, status: "True", reason: KubeletReady, message: kubelet is posting ready status,
      lastHeartbeatTime: "2030-01-02T08:00:00Z", lastTransitionTime: "2030-01-01T08:00:00Z"}
  - {<<: *condition, type: MemoryPressure, status: "False"}
  - {<<: *condition, type: DiskPressure, status: "False"}
  - {<<: *condition, type: PIDPressure, status: "False"}
  images:
  - {names: ["registry.k8s.io/kube-proxy:v1.34.1"], sizeBytes: 31203488}
  - {names: ["registry.k8s.io/pause:3.10"], sizeBytes: 320368}
  nodeInfo: {architecture: amd64, operatingSystem: linux, kubeletVersion: v1.34.1, containerRuntimeVersion: "containerd://2.1.4"}
