# There is room for four pods. Red asked first.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: red
spec:
  replicas: 4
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
        resources: {requests: {cpu: "1"}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blue
spec:
  replicas: 4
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
