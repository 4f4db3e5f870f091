# There is room for four pods. large needs five at once, small two, and orphan names a PodGroup that does not exist.
apiVersion: v1
kind: Node
metadata:
  name: n1
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: n2
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: large
  namespace: default
spec:
  minMember: 5
---
apiVersion: batch/v1
kind: Job
metadata:
  name: large
spec:
  parallelism: 5
  template:
    metadata:
      labels: {app: large}
      annotations: {scheduling.k8s.io/group-name: large}
    spec:
      schedulerName: policy-scheduler
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "3"}}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: small
  namespace: default
spec:
  minMember: 2
---
apiVersion: batch/v1
kind: Job
metadata:
  name: small
spec:
  parallelism: 2
  template:
    metadata:
      labels: {app: small}
      annotations: {scheduling.k8s.io/group-name: small}
    spec:
      schedulerName: policy-scheduler
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "3"}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: orphan
spec:
  parallelism: 1
  template:
    metadata:
      labels: {app: orphan}
      annotations: {scheduling.k8s.io/group-name: orphan}
    spec:
      schedulerName: policy-scheduler
      restartPolicy: Never
      containers:
      - name: main
        image: registry.k8s.io/pause:3.10
        resources: {requests: {cpu: "3"}}
