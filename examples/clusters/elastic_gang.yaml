# There is room for four pods. Each Job wants four, and needs two.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: first
  annotations: {example.com/min-pods: "2"}
spec:
  parallelism: 4
  template:
    metadata:
      labels: {app: first}
    spec:
      restartPolicy: Never
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1"}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: second
  annotations: {example.com/min-pods: "2"}
spec:
  parallelism: 4
  template:
    metadata:
      labels: {app: second}
    spec:
      restartPolicy: Never
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "1"}}
