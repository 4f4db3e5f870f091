{{- /*
A mark that outlived the scheduler would keep its node for ever. So this runs after an uninstall, and after an upgrade
that takes the scheduler's rights for an autoscaler away. It runs last, so it has rights of its own.
*/}}
{{- $event := "" }}
{{- if and (.Values.autoscaler).name (not .Values.shadow) }}
{{- $event = "post-delete" }}
{{- else if .Release.IsUpgrade }}
{{- $role := printf "%s-autoscaler" (include "policy-scheduler.clusterName" .) }}
{{- if lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" $role }}
{{- $event = "post-upgrade" }}
{{- end }}
{{- end }}
{{- if $event }}
{{- $name := printf "%s-unmark" (include "policy-scheduler.name" . | trunc 56 | trimSuffix "-") }}
{{- $clusterName := printf "%s-unmark" (include "policy-scheduler.clusterName" .) }}
{{- $namespace := include "policy-scheduler.namespace" . }}
{{- $hook := dict "helm.sh/hook" $event "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}
{{- $image = printf "%s@%s" $.Values.image.repository . }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  annotations: {{ toJson $hook }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  annotations: {{ toJson $hook }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  annotations: {{ toJson $hook }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  annotations: {{ toJson $hook }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [deletecollection]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ .Values.schedulerName }}-seen-pools]
  verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  annotations: {{ toJson $hook }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  backoffLimit: 2
  template:
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      imagePullSecrets: {{ .Values.imagePullSecrets | default list | toJson }}
      nodeSelector: {{ .Values.nodeSelector | default dict | toJson }}
      tolerations: {{ .Values.tolerations | default list | toJson }}
      securityContext: {{ .Values.podSecurityContext | default dict | toJson }}
      containers:
      - name: unmark
        image: {{ toYaml $image }}
        {{- with .Values.image.pullPolicy }}
        imagePullPolicy: {{ . }}
        {{- end }}
        args:
        - unmark
        - --scheduler-name={{ .Values.schedulerName }}
        - --policy-namespace={{ .Release.Namespace }}
        resources: {{ .Values.resources | default dict | toJson }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
{{- end }}
