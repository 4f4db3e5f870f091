# Ten GPUs are free, but no node has eight.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
status:
  allocatable: {cpu: "64", memory: 512Gi, nvidia.com/gpu: "8", pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: cpu-1
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: serve, uid: serve}
spec:
  replicas: 3
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
    spec:
      schedulerName: policy-scheduler
      containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {limits: {nvidia.com/gpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-0
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, uid: serve, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: gpu-1
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {limits: {nvidia.com/gpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-1
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, uid: serve, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: gpu-1
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {limits: {nvidia.com/gpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: serve-2
  labels: {app: serve}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: serve, uid: serve, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: gpu-2
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {limits: {nvidia.com/gpu: "2"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  schedulerName: policy-scheduler
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {limits: {nvidia.com/gpu: "8"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: probe
spec:
  schedulerName: policy-scheduler
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 100m}}}]
