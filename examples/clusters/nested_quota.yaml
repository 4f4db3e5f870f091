# Vision has borrowed the whole node. Search may take back all that its organisation is due: 2 CPUs.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "6", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: vision-1
  labels: {team: vision}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T01:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: vision-2
  labels: {team: vision}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T02:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: vision-3
  labels: {team: vision}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T03:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: vision-4
  labels: {team: vision}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T04:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: vision-5
  labels: {team: vision}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T05:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: vision-6
  labels: {team: vision}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T06:00:00Z"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  replicas: 3
  selector:
    matchLabels: {team: search}
  template:
    metadata:
      labels: {team: search}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1"}}
