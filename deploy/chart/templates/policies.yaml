{{- /* A key cannot hold a slash, so an annotation gives the paths of the files in sub-folders. */}}
{{- $data := dict }}
{{- $paths := dict }}
{{- $size := 0 }}
{{- range $path, $text := include "policy-scheduler.policyFiles" . | fromJson }}
{{- $key := replace "/" "__" $path }}
{{- if hasKey $data $key }}
{{- fail (printf "policies: %s and %s would both be the key %s; rename one" (get $paths $key | default $key) $path $key) }}
{{- end }}
{{- if contains "\x00" $text }}
{{- fail (printf "policies: %s has a NUL byte, as UTF-16 does, and Helm would garble it; save it as UTF-8" $path) }}
{{- end }}
{{- $_ := set $data $key $text }}
{{- if ne $key $path }}
{{- $_ := set $paths $key $path }}
{{- end }}
{{- $size = add $size (len $text) }}
{{- end }}
{{- $maxKiB := .Values.policiesMaxKiB | default 1024 | int }}
{{- $advice := "move some to a ConfigMap of their own" }}
{{- if gt $size 1048576 }}
{{- fail (printf "policies: the files have %d bytes, and a ConfigMap holds 1 MiB; %s" $size $advice) }}
{{- else if gt $size (mul $maxKiB 1024) }}
{{- $limit := printf "over the %d KiB of policiesMaxKiB" $maxKiB }}
{{- $cause := "Helm stores them twice in one Secret, so raise it only if they compress well" }}
{{- fail (printf "policies: the files have %d bytes, %s. %s; or %s" $size $limit $cause $advice) }}
{{- end }}

{{- $annotations := dict }}
{{- with $paths }}
{{- $_ := set $annotations "policy-scheduler/paths" (toJson .) }}
{{- end }}
{{- /* Client-side apply, which is Argo CD's default, copies the object into annotations that hold 256 KiB. */}}
{{- if gt (len (toJson (list $data $annotations))) 245760 }}
{{- $_ := set $annotations "argocd.argoproj.io/sync-options" "ServerSideApply=true" }}
{{- end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: policies
  namespace: {{ include "policy-scheduler.namespace" . }}
  labels:
    policy-scheduler/policies: "true"
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
  {{- with $annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- with $data }}
data:
  {{- /* JSON keeps a text exact. In a YAML block, Helm would trim final blank lines and remove "<no value>". */}}
  {{- range $key, $text := . }}
  {{ toJson $key }}: {{ toJson $text }}
  {{- end }}
{{- end }}
