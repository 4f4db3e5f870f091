# Two small workers.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {pool: workers}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {pool: workers}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
---
# A tainted node, for pods that tolerate it.
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {pool: gpu}
spec:
  taints:
  - {key: gpu, effect: NoSchedule}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110", nvidia.com/gpu: "2"}
---
# The shipped cronjob_isolation policy keeps this node for CronJobs.
apiVersion: v1
kind: Node
metadata:
  name: cron-1
  labels: {pool: batch, policy-scheduler/dedicated: cronjob}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
# A large node that the cloud may take back at any time.
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {pool: spot}
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
