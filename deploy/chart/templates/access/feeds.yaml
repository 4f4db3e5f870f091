{{- /* Read rights for the feeds: a ClusterRole, and a Role in each namespace to which a feed is limited. */}}
{{- $name := printf "%s-feeds" (include "policy-scheduler.clusterName" .) }}
{{- range $namespace, $rules := include "policy-scheduler.feedRules" . | fromJson }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
{{ toYaml $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
- {{ include "policy-scheduler.subject" $ }}
{{- end }}
