# A gang waits two hours for node a. Meanwhile node b can take one pod.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: old
  annotations: {policy-scheduler/run-time: 2h}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-0
  labels: {policy-scheduler/gang: train}
  annotations: {policy-scheduler/gang-min: "2"}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train-1
  labels: {policy-scheduler/gang: train}
  annotations: {policy-scheduler/gang-min: "2"}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: long
  annotations: {policy-scheduler/run-time: 3h}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: medium
  annotations: {policy-scheduler/run-time: 1h}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4"}}
---
apiVersion: v1
kind: Pod
metadata:
  name: short
  annotations: {policy-scheduler/run-time: 10m}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4"}}
