# Written by `make manifests` from deploy/chart/templates/availability.yaml. Do not edit.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: policy-scheduler
  labels:
    app.kubernetes.io/name: policy-scheduler
# The highest value outside the system classes, which a cluster may restrict to kube-system.
value: 1000000000
description: Keeps policy-scheduler from being preempted by the workloads that it places.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: policy-scheduler
  namespace: policy-scheduler
  labels:
    app.kubernetes.io/name: policy-scheduler
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: policy-scheduler
