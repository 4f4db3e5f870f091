{{- /* Read rights for the feeds: a ClusterRole, and a Role in each namespace to which a feed is limited. */}}
{{- $name := printf "%s-feeds" (include "policy-scheduler.name" .) }}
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
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
- {{ include "policy-scheduler.subject" $ }}
{{- end }}
