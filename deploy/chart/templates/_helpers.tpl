{{/* The name of the objects. It is also the name of the lease, and of the Prometheus job. */}}
{{- define "policy-scheduler.name" -}}
{{- $name := .Release.Name }}
{{- if not (contains "policy-scheduler" $name) }}
{{- $name = printf "%s-policy-scheduler" $name }}
{{- end }}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* The release's namespace, quoted because a name such as 123 or "no" is not a string in YAML. */}}
{{- define "policy-scheduler.namespace" -}}
{{ toYaml .Release.Namespace }}
{{- end }}

{{/* The scheduler's account, as a subject of a binding. */}}
{{- define "policy-scheduler.subject" -}}
{kind: ServiceAccount, name: {{ include "policy-scheduler.name" . }}, namespace: {{ include "policy-scheduler.namespace" . }}}
{{- end }}

{{/* A JSON object of the policy files' texts by path: those in the folder policies, and over them those in the values. */}}
{{- define "policy-scheduler.policyFiles" -}}
{{- $files := dict }}
{{- range $path, $_ := .Files.Glob "policies/**.{rego,yaml,yml,json}" }}
{{- if not (contains "/." $path) }}
{{- $_ := set $files (trimPrefix "policies/" $path) ($.Files.Get $path) }}
{{- end }}
{{- end }}
{{- range $path, $text := .Values.policies }}
{{- if kindIs "string" $text }}
{{- $_ := set $files $path $text }}
{{- else }}
{{- $_ := unset $files $path }}
{{- end }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* The value config, as a whole KubeSchedulerConfiguration. */}}
{{- define "policy-scheduler.config" -}}
{{- $header := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" }}
{{- merge (deepCopy .Values.config) $header | toYaml }}
{{- end }}
