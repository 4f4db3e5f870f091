# The pool has 8 CPUs. Team ads already uses 2 of them from another namespace.
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: ads-prod
  labels: {team: ads}
---
apiVersion: v1
kind: Namespace
metadata:
  name: ads-dev
  labels: {team: ads}
---
apiVersion: v1
kind: Namespace
metadata:
  name: search
  labels: {team: search}
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  namespace: ads-prod
spec:
  schedulerName: policy-scheduler
  nodeName: shared-1
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "2"}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bidder
  namespace: ads-dev
spec:
  replicas: 4
  selector:
    matchLabels: {app: bidder}
  template:
    metadata:
      labels: {app: bidder}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1", memory: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: indexer
  namespace: search
spec:
  replicas: 2
  selector:
    matchLabels: {app: indexer}
  template:
    metadata:
      labels: {app: indexer}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1", memory: 1Gi}}
