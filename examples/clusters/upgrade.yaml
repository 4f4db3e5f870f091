# The old node is the emptiest. upgraded has the new kubelet; replaced was created last.
apiVersion: v1
kind: Node
metadata:
  name: old
  creationTimestamp: "2025-06-01T00:00:00Z"
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: v1
kind: Node
metadata:
  name: upgraded
  creationTimestamp: "2025-06-01T00:00:00Z"
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.35.0}
---
apiVersion: v1
kind: Node
metadata:
  name: replaced
  creationTimestamp: "2026-01-15T09:00:00Z"
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  nodeInfo: {kubeletVersion: v1.34.3}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1", memory: 1Gi}}
