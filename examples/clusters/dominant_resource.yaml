# Red wants mostly memory, and blue mostly CPU. Each gets two thirds of what it wants most.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "9", memory: 18Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: red
spec:
  replicas: 5
  selector:
    matchLabels: {team: red}
  template:
    metadata:
      labels: {team: red}
    spec:
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1", memory: 4Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blue
spec:
  replicas: 5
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
        resources: {requests: {cpu: "3", memory: 1Gi}}
