{{- $name := include "policy-scheduler.name" . }}
{{- $clusterName := include "policy-scheduler.clusterName" . }}
{{- $namespace := include "policy-scheduler.namespace" . }}
{{- $hasAdmissionPolicies := semverCompare ">=1.30-0" .Capabilities.KubeVersion.Version -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
# The facts that policies read.
- apiGroups: [""]
  resources: [namespaces, nodes, services]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, devicetaintrules, resourceslices]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [podgroups]
  verbs: [list, watch]

# Owners. get is for a pod that arrives before its owner.
- apiGroups: [""]
  resources: [replicationcontrollers]
  verbs: [get, list, watch]
- apiGroups: [apps]
  resources: [daemonsets, deployments, replicasets, statefulsets]
  verbs: [get, list, watch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [get, list, watch]
{{ if .Values.shadow }}
# What other schedulers place and reserve.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes, pods]
  verbs: [get, list, watch]
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get, list, watch]
{{- else }}
# Placing pods. get settles a write whose reply was lost, and delete is preemption.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch, delete]
- apiGroups: [""]
  resources: [pods/binding]
  verbs: [create]
- apiGroups: [""]
  resources: [pods/status]
  verbs: [patch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- if (.Values.moves).enabled }}
# Moving running pods.
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}

# Reserving volumes and devices.
- apiGroups: [""]
  resources: [persistentvolumeclaims, persistentvolumes]
  verbs: [get, list, watch, update]
# create and delete are for the claims that stand for a pod's extended resources.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims]
  verbs: [get, list, watch, update, create, delete]
# Kubernetes 1.36 and later check resourceclaims/binding too.
- apiGroups: [resource.k8s.io]
  resources: [resourceclaims/binding, resourceclaims/status]
  verbs: [update]

# Checking who asks for /metrics and /debug/pprof.
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}
# The client CAs, in kube-system. A RoleBinding there would be moved by an overlay's namespace.
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [extension-apiserver-authentication]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName }}}
subjects:
- {{ include "policy-scheduler.subject" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
rules:
{{- if .Values.shadow }}
# Policies.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
{{- else }}
# Policies, their status and their last good copies, whose names are not known in advance.
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch, patch, create, update, delete]
{{- if or $hasAdmissionPolicies (.Values.autoscaler).name }}
# Nominees, which keep promised room from other schedulers, and an autoscaler's placeholders.
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
{{- end }}
# RBAC cannot limit create to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, update]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {{ include "policy-scheduler.subject" . }}
{{- if and $hasAdmissionPolicies (not .Values.shadow) }}
---
# A pod that runs could do more than the scheduler may. One with a gate cannot be bound, and the scheduler cannot lift it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ $namespace }}}
  matchConditions:
  - name: is-the-scheduler
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
  validations:
  # Placeholders have no gate. They come with the rights for an autoscaler, of which one is to patch nodes.
  - expression: |
      size(object.spec.?schedulingGates.orValue([])) > 0 || authorizer.group('').resource('nodes').check('patch').allowed()
    message: the scheduler may create only pods that have a scheduling gate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $clusterName }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  policyName: {{ $clusterName }}
  validationActions: [Deny]
{{- end }}
{{- if and .Values.shadow (not .Values.monitoring.publicMetrics) }}
---
# Checking who asks for /metrics. A TokenReview or SubjectAccessReview is sent with create, but is not stored.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-auth-delegator
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
- {{ include "policy-scheduler.subject" . }}
{{- end }}
