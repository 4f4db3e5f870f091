{{- if .Values.config -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "policy-scheduler.name" . }}-config
  namespace: {{ include "policy-scheduler.namespace" . }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
data:
  config.yaml: |
    {{- include "policy-scheduler.config" . | nindent 4 }}
{{- end }}
