# Three nodes in two zones. web has the default limit for a node; quorum allows one pod in a zone.
apiVersion: v1
kind: Node
metadata:
  name: a-1
  labels: {topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "64", memory: 256Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a-2
  labels: {topology.kubernetes.io/zone: a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b-1
  labels: {topology.kubernetes.io/zone: b}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 7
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
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quorum
spec:
  replicas: 3
  selector:
    matchLabels: {app: quorum}
  template:
    metadata:
      labels: {app: quorum}
      annotations: {example.com/max_replicas_per_zone: "1"}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1", memory: 1Gi}}
