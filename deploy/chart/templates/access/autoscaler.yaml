{{- if and (.Values.autoscaler).name (not .Values.shadow) }}
{{- $name := include "policy-scheduler.name" . }}
{{- $clusterName := include "policy-scheduler.clusterName" . }}
{{- $namespace := include "policy-scheduler.namespace" . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}-autoscaler
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
# Marks against scale-down.
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
{{- if eq .Values.autoscaler.name "karpenter" }}
- apiGroups: [karpenter.sh]
  resources: [nodepools, nodeclaims]
  verbs: [list]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-autoscaler
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}-autoscaler}
subjects:
- {{ include "policy-scheduler.subject" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-autoscaler
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
# The pools that were seen before.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ .Values.schedulerName }}-seen-pools]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-autoscaler
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-autoscaler}
subjects:
- {{ include "policy-scheduler.subject" . }}
{{- end }}
