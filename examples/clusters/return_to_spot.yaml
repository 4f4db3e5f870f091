# A spot node is back, with room for two of the three pods that fell back.
apiVersion: v1
kind: Node
metadata:
  name: on-demand
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: spot
  labels: {karpenter.sh/capacity-type: spot}
status:
  allocatable: {cpu: 2500m, memory: 8Gi, pods: "110"}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: worker, uid: worker}
spec:
  replicas: 3
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker, capacity: spot}
    spec:
      schedulerName: policy-scheduler
      containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-0
  labels: {app: worker, capacity: spot}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: worker, uid: worker, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: on-demand
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-1
  labels: {app: worker, capacity: spot}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: worker, uid: worker, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: on-demand
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: worker-2
  labels: {app: worker, capacity: spot}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: worker, uid: worker, controller: true}]
spec:
  schedulerName: policy-scheduler
  nodeName: on-demand
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: probe
spec:
  schedulerName: policy-scheduler
  containers: [{name: main, image: registry.k8s.io/pause:3.10, resources: {requests: {cpu: 100m}}}]
