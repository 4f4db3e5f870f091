{{- $name := printf "%s-metrics-reader" (include "policy-scheduler.clusterName" .) }}
{{- $scrapers := .Values.monitoring.scrapers | default list }}
{{- if include "policy-scheduler.makesScraper" . }}
{{- $own := printf "%s-scraper" (include "policy-scheduler.name" .) }}
{{- $scrapers = append $scrapers (dict "name" $own "namespace" .Release.Namespace) }}
{{- end -}}
# Bind this to the account that scrapes the scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
- nonResourceURLs: [/metrics, /metrics/resources, /metrics/slis]
  verbs: [get]
{{- with $scrapers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
{{- range . }}
- {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ quote .namespace }}}
{{- end }}
{{- end }}
