# Each node runs one sort of pod. Without the policy, both new pods would take the emptier one.
apiVersion: v1
kind: Node
metadata:
  name: loud
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: quiet
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: encoder
  annotations: {example.com/noise: noisy}
spec:
  nodeName: loud
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4", memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: database
  annotations: {example.com/noise: sensitive}
spec:
  nodeName: quiet
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1", memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: compiler
  annotations: {example.com/noise: noisy}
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
  name: cache
  annotations: {example.com/noise: sensitive}
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1", memory: 1Gi}}
