# One node expires four hours after the time in the test, and the other has room for one pod.
apiVersion: v1
kind: Node
metadata:
  name: expiring
  annotations: {example.com/expires-at: "2026-01-15T16:00:00Z"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: lasting
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: long
spec:
  parallelism: 2
  activeDeadlineSeconds: 28800
  template:
    metadata:
      labels: {app: long}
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
  name: short
spec:
  activeDeadlineSeconds: 3600
  template:
    metadata:
      labels: {app: short}
    spec:
      restartPolicy: Never
      schedulerName: policy-scheduler
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "4", memory: 1Gi}}
