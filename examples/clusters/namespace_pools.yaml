# payments is confined to the small secure pool; default is free.
apiVersion: v1
kind: Node
metadata:
  name: secure-1
  labels: {pool: secure}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {pool: general}
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: payments
  annotations: {example.com/node-pools: secure}
---
apiVersion: v1
kind: Pod
metadata:
  name: ledger
  namespace: payments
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
  name: audit
  namespace: payments
spec:
  schedulerName: policy-scheduler
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "8"}}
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
