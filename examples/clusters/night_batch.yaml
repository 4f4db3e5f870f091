# One batch pod and one other.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  labels: {workload: batch}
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
  name: web
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1", memory: 1Gi}}
