# Both nodes are full. The older pod saved its work at 11:55, the younger never.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "2", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: b
status:
  allocatable: {cpu: "2", memory: 16Gi, pods: "110"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: urgent
value: 1000
---
apiVersion: v1
kind: Pod
metadata:
  name: checkpointed
  annotations: {example.com/last-checkpoint: "1768478100"}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "2"}}
status:
  startTime: "2026-01-15T02:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: unsaved
spec:
  schedulerName: policy-scheduler
  nodeName: b
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "2"}}
status:
  startTime: "2026-01-15T10:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: urgent
spec:
  schedulerName: policy-scheduler
  priorityClassName: urgent
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "2"}}
