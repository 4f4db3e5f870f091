# Three nodes with one shareable GPU each, which have 1,000, 810 and 350 thousandths free.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu
spec: {}
---
apiVersion: v1
kind: Node
metadata:
  name: empty
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: empty
spec:
  driver: gpu.example.com
  nodeName: empty
  pool: {name: empty, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, allowMultipleAllocations: true, capacity: {milli: {value: "1000"}}}
---
apiVersion: v1
kind: Node
metadata:
  name: roomy
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: roomy
spec:
  driver: gpu.example.com
  nodeName: roomy
  pool: {name: roomy, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, allowMultipleAllocations: true, capacity: {milli: {value: "1000"}}}
---
apiVersion: v1
kind: Node
metadata:
  name: tight
status:
  allocatable: {cpu: "32", memory: 128Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata:
  name: tight
spec:
  driver: gpu.example.com
  nodeName: tight
  pool: {name: tight, generation: 1, resourceSliceCount: 1}
  devices:
  - {name: gpu-0, allowMultipleAllocations: true, capacity: {milli: {value: "1000"}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: running-1
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "190"}}}}
status:
  allocation:
    devices:
      results:
      - request: gpu
        driver: gpu.example.com
        pool: roomy
        device: gpu-0
        shareID: 00000000-0000-4000-8000-000000000190
        consumedCapacity: {milli: "190"}
---
apiVersion: v1
kind: Pod
metadata:
  name: running-1
spec:
  schedulerName: policy-scheduler
  nodeName: roomy
  resourceClaims: [{name: gpu, resourceClaimName: running-1}]
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4", memory: 8Gi}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: running-2
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "650"}}}}
status:
  allocation:
    devices:
      results:
      - request: gpu
        driver: gpu.example.com
        pool: tight
        device: gpu-0
        shareID: 00000000-0000-4000-8000-000000000650
        consumedCapacity: {milli: "650"}
---
apiVersion: v1
kind: Pod
metadata:
  name: running-2
spec:
  schedulerName: policy-scheduler
  nodeName: tight
  resourceClaims: [{name: gpu, resourceClaimName: running-2}]
  containers:
  - name: main
    image: registry.k8s.io/pause:3.10
    resources: {requests: {cpu: "4", memory: 8Gi}, claims: [{name: gpu}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: notebook
spec:
  devices:
    requests:
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "320"}}}}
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
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "810"}}}}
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
    - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {milli: "1000"}}}}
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
