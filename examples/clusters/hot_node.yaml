# The pods run on the hot node. The warm one is larger than the calm one.
apiVersion: v1
kind: Node
metadata:
  name: hot
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: warm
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
  name: hot
timestamp: "2026-01-15T12:00:00Z"
window: 20s
usage: {cpu: 7800m, memory: 4Gi}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata:
  name: warm
timestamp: "2026-01-15T12:00:00Z"
window: 20s
usage: {cpu: "52", memory: 4Gi}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata:
  name: calm
timestamp: "2026-01-15T12:00:00Z"
window: 20s
usage: {cpu: 500m, memory: 4Gi}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: web, uid: web}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: policy-scheduler
      containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: hot
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, uid: web, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: hot
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: probe
spec:
  schedulerName: policy-scheduler
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 100m}}}]
