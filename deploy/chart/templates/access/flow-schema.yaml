{{- if and (not .Values.shadow) (.Capabilities.APIVersions.Has "flowcontrol.apiserver.k8s.io/v1") -}}
# Gives the lease the priority that kube-scheduler's has at the API server. Without this, on a busy
# server, renewals queue behind the scheduler's own binds and events until the leader loses the lease.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "policy-scheduler.clusterName" . }}-lease
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount: {name: {{ include "policy-scheduler.name" . }}, namespace: {{ include "policy-scheduler.namespace" . }}}
    resourceRules:
    - apiGroups: [coordination.k8s.io]
      resources: [leases]
      verbs: [get, create, update]
      namespaces: ["*"]
{{- end }}
