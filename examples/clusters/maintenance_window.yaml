# Rack a has the larger node, and is under maintenance from 12:00 to 14:00.
apiVersion: ops.example.com/v1
kind: MaintenanceWindow
metadata:
  name: firmware
spec:
  nodeSelector: {rack: a}
  start: "2026-01-15T12:00:00Z"
  end: "2026-01-15T14:00:00Z"
---
apiVersion: v1
kind: Node
metadata:
  name: a1
  labels: {rack: a}
status:
  allocatable: {cpu: "64", memory: 256Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b1
  labels: {rack: b}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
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
---
apiVersion: v1
kind: Pod
metadata:
  name: pinned
spec:
  schedulerName: policy-scheduler
  nodeSelector: {rack: a}
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1", memory: 1Gi}}
