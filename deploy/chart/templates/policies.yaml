{{- /* A key cannot hold a slash, so an annotation gives the paths of the files in sub-folders. */}}
{{- $data := dict }}
{{- $paths := dict }}
{{- $size := 0 }}
{{- range $path, $text := include "policy-scheduler.policyFiles" . | fromJson }}
{{- $key := replace "/" "__" $path }}
{{- if hasKey $data $key }}
{{- fail (printf "policies: %s and %s would both be the key %s; rename one" (get $paths $key | default $key) $path $key) }}
{{- end }}
{{- $_ := set $data $key $text }}
{{- if ne $key $path }}
{{- $_ := set $paths $key $path }}
{{- end }}
{{- $size = add $size (len $text) }}
{{- end }}
{{- if gt $size 1048576 }}
{{- fail (printf "policies: the files have %d bytes, and a ConfigMap holds 1 MiB; move some to a ConfigMap of their own" $size) }}
{{- end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: policies
  namespace: {{ include "policy-scheduler.namespace" . }}
  labels:
    policy-scheduler/policies: "true"
  {{- with $paths }}
  annotations:
    policy-scheduler/paths: {{ toJson . | toJson }}
  {{- end }}
{{- with $data }}
data:
  {{- /* JSON keeps a text exact. In a YAML block, Helm would trim final blank lines and remove "<no value>". */}}
  {{- range $key, $text := . }}
  {{ toJson $key }}: {{ toJson $text }}
  {{- end }}
{{- end }}
