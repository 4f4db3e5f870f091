# By requests alone, busy is the emptier node. Its NodeMetrics say otherwise.
apiVersion: v1
kind: Node
metadata:
  name: busy
status:
  allocatable: {cpu: "64", memory: 256Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: calm
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata:
  name: busy
timestamp: "2026-01-15T12:00:00Z"
window: 20s
usage: {cpu: 12500000000n, memory: 255013683Ki}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata:
  name: calm
timestamp: "2026-01-15T12:00:00Z"
window: 20s
usage: {cpu: 487558164n, memory: 8388608Ki}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1", memory: 1Gi}}
