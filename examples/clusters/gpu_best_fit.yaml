# Two nodes with shareable GPUs. Two shares arrive, and then a pod that needs two whole GPUs.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu
spec: {}
---
apiVersion: v1
kind: Node
metadata:
  name: small
status:
  allocatable: {cpu: "16", memory: 128Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: small
spec:
  driver: gpu.example.com
  nodeName: small
  pool: {name: small, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, allowMultipleAllocations: true, capacity: {milli: {value: "1000"}}}
---
apiVersion: v1
kind: Node
metadata:
  name: large
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: large
spec:
  driver: gpu.example.com
  nodeName: large
  pool: {name: large, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, allowMultipleAllocations: true, capacity: {milli: {value: "1000"}}}
  - {name: gpu-1, allowMultipleAllocations: true, capacity: {milli: {value: "1000"}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: notebook
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "300"}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  schedulerName: policy-scheduler
  resourceClaims: [{name: gpu, resourceClaimName: notebook}]
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4", memory: 8Gi}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: serve
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "600"}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: serve
spec:
  schedulerName: policy-scheduler
  resourceClaims: [{name: gpu, resourceClaimName: serve}]
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4", memory: 8Gi}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: train
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, count: 2, capacity: {requests: {milli: "1000"}}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  schedulerName: policy-scheduler
  resourceClaims: [{name: gpu, resourceClaimName: train}]
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4", memory: 8Gi}, claims: [{name: gpu}]}
