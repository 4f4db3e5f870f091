# A small node, a large one, and a pod that fits neither.
apiVersion: v1
kind: Node
metadata:
  name: small
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: large
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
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
    resources: {requests: {cpu: "1", memory: 4Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: huge
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "32"}}
