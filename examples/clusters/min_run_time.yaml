# The node is full. With no policy, the youngest pod would be evicted.
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: "3", memory: 16Gi, pods: "110"}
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
  name: old
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T08:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: young
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T12:00:00Z"
---
apiVersion: v1
kind: Pod
metadata:
  name: marked
  annotations: {karpenter.sh/do-not-disrupt: "true"}
spec:
  schedulerName: policy-scheduler
  nodeName: a
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "1"}}
status:
  startTime: "2026-01-15T12:05:00Z"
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
    resources: {requests: {cpu: "1"}}
