{{- $name := include "policy-scheduler.name" . }}
{{- $namespace := include "policy-scheduler.namespace" . }}

{{- if .Values.monitoring.serviceMonitor.enabled }}
{{- $monitor := .Values.monitoring.serviceMonitor }}
---
# Prometheus scrapes each replica at its pod's address, IPv4 or IPv6. The job is named after the Service.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{ $monitor.labels | default dict | toJson }}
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
    {{- if $monitor.tokenSecret }}
    authorization:
      credentials: {{ toJson $monitor.tokenSecret }}
    {{- else if not .Values.monitoring.publicMetrics }}
    bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
    {{- end }}
{{- end }}

{{- if .Values.monitoring.alerts.enabled }}
{{- $omitted := list }}
{{- if .Values.shadow }}
{{- $omitted = list "PolicySchedulerNoLeader" "PolicySchedulerNoStandby" }}
{{- else if lt (int .Values.replicas) 2 }}
{{- $omitted = list "PolicySchedulerNoStandby" }}
{{- end }}
{{- $spec := .Files.Get "monitoring/alerts.yaml" | replace "job=\"policy-scheduler\"" (printf "job=%q" $name) | fromYaml }}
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
  labels: {{ .Values.monitoring.alerts.labels | default dict | toJson }}
spec:
  {{- toYaml $spec | nindent 2 }}
{{- end }}

{{- if .Values.monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Values.monitoring.dashboard.namespace | default .Release.Namespace | quote }}
  labels: {{ .Values.monitoring.dashboard.labels | default dict | toJson }}
data:
  policy-scheduler.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
