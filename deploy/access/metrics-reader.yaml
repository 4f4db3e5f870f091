# Written by `make manifests` from deploy/chart/templates/access/metrics-reader.yaml. Do not edit.
---
# Bind this to the account that scrapes the scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: policy-scheduler-metrics-reader
  labels:
    app.kubernetes.io/name: policy-scheduler
rules:
- nonResourceURLs: [/metrics, /metrics/resources, /metrics/slis]
  verbs: [get]
