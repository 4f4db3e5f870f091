{{- if .Values.routing.enabled }}
{{- $name := printf "%s-routing" (include "policy-scheduler.clusterName" .) }}
{{- $percent := int .Values.routing.percent }}

{{- /* A pod that is routed to a name that nobody serves stays pending for good. */}}
{{- if .Values.shadow }}
{{- fail "routing.enabled: a scheduler in shadow mode places no pod, so routed pods would stay pending; set shadow=false" }}
{{- end }}
{{- if eq (int .Values.replicas) 0 }}
{{- fail "routing.enabled: replicas is 0, so routed pods would stay pending" }}
{{- end }}
{{- with (.Values.config | default dict).profiles }}
{{- $served := list }}
{{- range . }}
{{- $served = append $served (.schedulerName | default $.Values.schedulerName) }}
{{- end }}
{{- if not (has $.Values.schedulerName $served) }}
{{- fail (printf "routing.enabled: config.profiles serves %v but not schedulerName, %s" $served $.Values.schedulerName) }}
{{- end }}
{{- end }}

{{- $version := .Values.routing.apiVersion }}
{{- range list "v1" "v1beta1" }}
{{- if $.Capabilities.APIVersions.Has (printf "admissionregistration.k8s.io/%s/MutatingAdmissionPolicy" .) }}
{{- $version = $version | default . }}
{{- end }}
{{- end }}
{{- if not $version }}
{{- $advice := "See docs/routing.md for other ways. With helm template, set routing.apiVersion" }}
{{- fail (printf "routing.enabled: the cluster does not serve MutatingAdmissionPolicy in v1 or v1beta1. %s" $advice) }}
{{- end -}}

apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  # If the policy fails, the pod is created as it is, for the default scheduler.
  failurePolicy: Ignore
  # The API server runs policies before webhooks, and once more after them if a policy changed the pod. Only that second
  # run sees the labels and the scheduler that webhooks give. So the first run just leaves a mark, in the pod's status,
  # which the server clears before it stores the pod.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
    namespaceSelector:
      matchExpressions:
      - {key: policy-scheduler/route, operator: In, values: ["true"]}
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
    objectSelector:
      matchExpressions:
      - {key: policy-scheduler/route, operator: NotIn, values: ["false"]}
  matchConditions:
  - name: has-no-node
    expression: object.spec.?nodeName.orValue('') == ''
  - name: is-not-a-mirror-pod
    expression: "!object.metadata.?annotations['kubernetes.io/config.mirror'].hasValue()"
  # The API server fills in this name before admission.
  - name: names-no-other-scheduler
    expression: object.spec.schedulerName == 'default-scheduler'
  {{- if not .Values.routing.daemonSets }}
  # Such a pod has one possible node. If a rule refuses it, the DaemonSet's rollout stalls.
  - name: is-not-of-a-daemonset
    expression: |
      !object.metadata.?ownerReferences.orValue([])
        .exists(owner, owner.?controller.orValue(false) && owner.kind == 'DaemonSet')
  {{- end }}
  variables:
  - name: mark
    expression: "'seen by {{ $name }}'"
  # The members of a gang must share a scheduler, whatever their owners are.
  # The spec is read as dyn because schedulingGroup is unknown to older servers.
  - name: gang
    expression: |
      object.metadata.?labels['policy-scheduler/gang']
        .or(object.metadata.?labels['scheduling.x-k8s.io/pod-group'])
        .or(object.metadata.?annotations['scheduling.k8s.io/group-name'])
        .or(dyn(object.spec).?schedulingGroup.?podGroupName)
        .orValue('')
  # A ReplicaSet's name ends in the hash of its template, and the name of a CronJob's Job in its start time.
  # Without those endings, the name is the same after a rollout and for each run. Argo Rollouts has a label of its own.
  - name: owners
    expression: |
      object.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)).map(owner,
        owner.kind == 'ReplicaSet' && ['pod-template-hash', 'rollouts-pod-template-hash']
          .exists(label, owner.name.endsWith('-' + object.metadata.?labels[label].orValue('')))
        || owner.kind == 'Job' && owner.name.matches('-[0-9]{8}$')
          ? owner.name.substring(0, owner.name.lastIndexOf('-'))
          : owner.name)
  # generateName goes before the name, since afterwards nobody can tell whether the name was generated.
  - name: workload
    expression: |
      variables.gang != '' ? variables.gang
        : size(variables.owners) > 0 ? variables.owners[0]
        : object.metadata.?generateName.orValue('') != '' ? object.metadata.generateName
        : object.metadata.?name.orValue('')
  # A hash of the namespace and the workload, from 0 to 99. CEL has no hash function, so each character is numbered
  # with its position, scrambled modulo the prime 2^31 - 1, and added up.
  - name: bucket
    expression: |
      (request.namespace + '/' + variables.workload).lowerAscii().split('')
        .transformList(position, letter, position * 64 + 'abcdefghijklmnopqrstuvwxyz0123456789-._/'.indexOf(letter) + 2)
        .map(n, n * 1103515245 % 2147483647)
        .map(n, (n * n + 12345) % 2147483647)
        .map(n, (n * n + 12345) % 2147483647)
        .map(n, (n * n + 12345) % 2147483647)
        .sum() % 2147483647 % 100
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        {{- /* Variables are evaluated on first use, so at 100 percent nothing is hashed. */}}
        object.?status.?message.orValue('') != variables.mark
          ? [JSONPatch{op: 'add', path: '/status', value: {'message': variables.mark}}]
          : {{ $percent }} == 100 || variables.bucket < {{ $percent }}
          ? [JSONPatch{op: 'replace', path: '/spec/schedulerName', value: '{{ .Values.schedulerName }}'}]
          : []
---
apiVersion: admissionregistration.k8s.io/{{ $version }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  policyName: {{ $name }}
{{- end }}
