{{- $name := printf "%s-metrics-reader" (include "policy-scheduler.name" .) -}}
# Bind this to the account that scrapes the scheduler.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
- nonResourceURLs: [/metrics, /metrics/resources, /metrics/slis]
  verbs: [get]
{{- with .Values.monitoring.scrapers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
{{- range . }}
- {kind: ServiceAccount, name: {{ quote .name }}, namespace: {{ quote .namespace }}}
{{- end }}
{{- end }}
