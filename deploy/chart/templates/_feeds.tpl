{{/* The resource of a kind, by the rules with which Kubernetes makes plurals. It takes a dict of group and kind. */}}
{{- define "policy-scheduler.resource" -}}
{{- $kind := lower .kind }}
{{- $irregular := dict "/endpoints" "endpoints" "metrics.k8s.io/nodemetrics" "nodes" "metrics.k8s.io/podmetrics" "pods" }}
{{- $key := printf "%s/%s" .group $kind }}
{{- if hasKey $irregular $key }}
{{- get $irregular $key }}
{{- else if regexMatch "(s|x|z|ch|sh)$" $kind }}
{{- $kind }}es
{{- else if regexMatch "[^aeiou]y$" $kind }}
{{- trimSuffix "y" $kind }}ies
{{- else }}
{{- $kind }}s
{{- end }}
{{- end }}

{{/*
A JSON object of the RBAC rules that the feeds need, by namespace. The namespace "" stands for the whole cluster.
It checks only what decides a right. The scheduler checks the rest of a feed file.
*/}}
{{- define "policy-scheduler.feedRules" -}}
{{- $verbs := list "get" "list" "watch" }}
{{- $rules := dict }}

{{- range $path, $text := include "policy-scheduler.policyFiles" . | fromJson }}
{{- if regexMatch "\\.feed\\.ya?ml$" $path }}
{{- $feeds := fromYaml $text }}
{{- if kindIs "string" $feeds.Error }}
{{- fail (printf "policies: %s: %s" $path $feeds.Error) }}
{{- end }}

{{- range $key, $feed := $feeds }}
{{- $place := printf "policies: %s: %s" $path $key }}
{{- if not (kindIs "map" $feed) }}
{{- fail (printf "%s: a feed must have objects or prometheus" $place) }}
{{- end }}
{{- if hasKey $feed "objects" }}
{{- if not (kindIs "map" $feed.objects) }}
{{- fail (printf "%s: objects must have apiVersion and kind" $place) }}
{{- end }}
{{- $apiVersion := $feed.objects.apiVersion | default "" | toString }}
{{- $kind := $feed.objects.kind | default "" | toString }}
{{- $namespace := $feed.objects.namespace | default "" | toString }}
{{- if not (regexMatch "^([-.a-z0-9]+/)?[a-z][-a-z0-9]*$" $apiVersion) }}
{{- fail (printf "%s: objects.apiVersion is %q; write one such as v1 or apps/v1" $place $apiVersion) }}
{{- end }}
{{- if not (regexMatch "^[A-Za-z][-A-Za-z0-9]*$" $kind) }}
{{- fail (printf "%s: objects.kind is %q; write one such as ConfigMap" $place $kind) }}
{{- end }}
{{- if not (regexMatch "^[-a-z0-9]*$" $namespace) }}
{{- fail (printf "%s: objects.namespace is %q, which is not the name of a namespace" $place $namespace) }}
{{- end }}
{{- $group := regexFind "^.*/" $apiVersion | trimSuffix "/" }}
{{- $resource := include "policy-scheduler.resource" (dict "group" $group "kind" $kind) }}
{{- if and (eq $group "") (eq $resource "secrets") }}
{{- fail (printf "%s: Secrets cannot be fed" $place) }}
{{- end }}
{{- $rule := dict "apiGroups" (list $group) "resources" (list $resource) "verbs" $verbs }}
{{- $_ := set $rules $namespace (append (get $rules $namespace | default list) $rule | uniq) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- range $index, $extra := .Values.feeds.extraRules }}
{{- if and (has "" $extra.apiGroups) (has "secrets" $extra.resources) }}
{{- fail (printf "feeds.extraRules[%d]: Secrets cannot be fed" $index) }}
{{- end }}
{{- $rule := dict "apiGroups" $extra.apiGroups "resources" $extra.resources "verbs" $verbs }}
{{- $_ := set $rules "" (append (get $rules "" | default list) $rule | uniq) }}
{{- end }}

{{- toJson $rules }}
{{- end }}
