apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "policy-scheduler.name" . }}
  namespace: {{ include "policy-scheduler.namespace" . }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: policy-scheduler
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "policy-scheduler.clusterName" . }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
# The highest value outside the system classes, which a cluster may restrict to kube-system.
value: 1000000000
description: Keeps policy-scheduler from being preempted by the workloads that it places.
{{- end }}
