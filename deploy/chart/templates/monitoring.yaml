{{- $name := include "policy-scheduler.name" . }}
{{- $namespace := include "policy-scheduler.namespace" . }}

{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $monitor := .Values.monitoring.serviceMonitor }}
{{- $token := $monitor.tokenSecret }}
{{- if include "policy-scheduler.makesScraper" . }}
{{- $token = dict "name" (printf "%s-scraper" $name) "key" "token" }}
---
# This account may only read metrics. The Prometheus Operator can be set to refuse a monitor that uses Prometheus's own.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $token.name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
automountServiceAccountToken: false
---
# Kubernetes fills in the token.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: {{ $token.name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
  annotations:
    kubernetes.io/service-account.name: {{ $token.name }}
{{- end }}
---
# Prometheus scrapes each replica at its pod's address, IPv4 or IPv6. The job is named after the Service.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ include "policy-scheduler.labelsWith" (list . $monitor.labels) }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: policy-scheduler
  endpoints:
  - port: https
    scheme: https
    interval: {{ $monitor.interval }}
    # The certificate is self-signed.
    tlsConfig: {insecureSkipVerify: true}
    {{- with $token }}
    authorization:
      credentials: {{ toJson . }}
    {{- end }}
{{- end }}

{{- if .Values.monitoring.alerts.enabled }}
{{- $omitted := list }}
{{- if .Values.shadow }}
{{- $omitted = list "PolicySchedulerNoLeader" "PolicySchedulerNoStandby" }}
{{- else if lt (int .Values.replicas) 2 }}
{{- $omitted = list "PolicySchedulerNoStandby" }}
{{- end }}
{{- /* Releases in two namespaces may have one job name. A ServiceMonitor's series also carry the namespace. */}}
{{- $own := printf "job=%q" $name }}
{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $own = printf "%s, namespace=%q" $own .Release.Namespace }}
{{- end }}
{{- $spec := .Files.Get "monitoring/alerts.yaml" | replace "job=\"policy-scheduler\"" $own | fromYaml }}
{{- range $group := $spec.groups }}
{{- $kept := list }}
{{- range $group.rules }}
{{- if not (has .alert $omitted) }}
{{- $kept = append $kept . }}
{{- end }}
{{- end }}
{{- $_ := set $group "rules" $kept }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ include "policy-scheduler.labelsWith" (list . .Values.monitoring.alerts.labels) }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "policy-scheduler.clusterName" . }}-dashboard
  namespace: {{ .Values.monitoring.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{ include "policy-scheduler.labelsWith" (list . .Values.monitoring.dashboard.labels) }}
data:
  policy-scheduler.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
