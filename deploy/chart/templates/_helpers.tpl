{{/* The name of the objects. It is also the name of the lease, and of the Prometheus job. */}}
{{- define "policy-scheduler.name" -}}
{{- $name := .Release.Name }}
{{- if not (contains "policy-scheduler" $name) }}
{{- $name = printf "%s-policy-scheduler" $name }}
{{- end }}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/*
The name of the objects outside the release's namespace. Releases of one name in two namespaces must not share it,
so it ends in the namespace, unless that is the usual one or the name is given.
*/}}
{{- define "policy-scheduler.clusterName" -}}
{{- $name := include "policy-scheduler.name" . }}
{{- if or .Values.fullnameOverride (eq .Release.Namespace "policy-scheduler") }}
{{- $name }}
{{- else }}
{{- $name }}-{{ .Release.Namespace }}
{{- end }}
{{- end }}

{{/* The labels of every object. Selectors use only the first, since they cannot change. */}}
{{- define "policy-scheduler.labels" -}}
app.kubernetes.io/name: policy-scheduler
app.kubernetes.io/instance: {{ toYaml .Release.Name }}
app.kubernetes.io/version: {{ include "policy-scheduler.labelValue" (.Values.image.tag | default .Chart.AppVersion) }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ include "policy-scheduler.labelValue" (printf "%s-%s" .Chart.Name .Chart.Version) }}
{{- end }}

{{- define "policy-scheduler.labelValue" -}}
{{ replace "+" "_" . | trunc 63 | trimAll "-_." | quote }}
{{- end }}

{{/* The same with more labels, which win. It takes a list of the root context and those labels. */}}
{{- define "policy-scheduler.labelsWith" -}}
{{ merge (dict) (last . | default dict) (include "policy-scheduler.labels" (first .) | fromYaml) | toJson }}
{{- end }}

{{/* "true" if the chart makes an account for the ServiceMonitor to scrape with. */}}
{{- define "policy-scheduler.makesScraper" -}}
{{- with .Values.monitoring }}
{{- if and .serviceMonitor.enabled (not .serviceMonitor.tokenSecret) (not .publicMetrics) }}true{{ end }}
{{- end }}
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
