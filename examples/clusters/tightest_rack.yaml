# Racks of three nodes, two and one. Each pod of the Jobs fills a node.
apiVersion: v1
kind: Node
metadata:
  name: a-1
  labels: {example.com/rack: a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a-2
  labels: {example.com/rack: a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: a-3
  labels: {example.com/rack: a}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b-1
  labels: {example.com/rack: b}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b-2
  labels: {example.com/rack: b}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: c-1
  labels: {example.com/rack: c}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations: {example.com/one-rack: "true"}
spec:
  parallelism: 2
  template:
    metadata:
      labels: {app: train}
    spec:
      restartPolicy: Never
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "6", memory: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: wide
  annotations: {example.com/one-rack: "true"}
spec:
  parallelism: 4
  template:
    metadata:
      labels: {app: wide}
    spec:
      restartPolicy: Never
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "6", memory: 1Gi}}
