# Each team has a quota of 2 CPUs. Red has borrowed the whole node, and blue now wants 3.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Pod
metadata:
  name: red-1
  labels: {team: red}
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
  name: red-2
  labels: {team: red}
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
  name: red-3
  labels: {team: red}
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
  name: red-4
  labels: {team: red}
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
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blue
spec:
  replicas: 3
  selector:
    matchLabels: {team: blue}
  template:
    metadata:
      labels: {team: blue}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1"}}
