{{- $name := include "policy-scheduler.name" . }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
{{- with .Values.image.digest }}
{{- $image = printf "%s@%s" $.Values.image.repository . }}
{{- end }}

{{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
{{- $mounts := .Values.extraVolumeMounts | default list }}
{{- $volumes := .Values.extraVolumes | default list }}
{{- if .Values.config }}
{{- /* The file is read only at the start, so a change must replace the pods. */}}
{{- $_ := set $annotations "checksum/config" (include "policy-scheduler.config" . | sha256sum) }}
{{- $mounts = append $mounts (dict "name" "config" "mountPath" "/etc/policy-scheduler" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "config" "configMap" (dict "name" (printf "%s-config" $name))) }}
{{- end }}
{{- $autoscaler := .Values.autoscaler | default dict }}
{{- $record := .Values.record | default dict }}
{{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
{{- with $record.claim }}
{{- $mounts = append $mounts (dict "name" "recording" "mountPath" "/recording") }}
{{- $volumes = append $volumes (dict "name" "recording" "persistentVolumeClaim" (dict "claimName" .)) }}
{{- /* A new volume belongs to root. */}}
{{- with $security.runAsGroup }}
{{- $security = merge $security (dict "fsGroup" .) }}
{{- end }}
{{- end }}

{{- /* Server-side apply refuses two variables of one name, so the chart's own give way. */}}
{{- $givenEnv := list }}
{{- range .Values.extraEnv }}
{{- $givenEnv = append $givenEnv .name }}
{{- end }}

{{- /* These flags would leave the roles or the routing out of step with the scheduler. */}}
{{- range .Values.extraArgs }}
{{- $flag := splitList "=" . | first }}
{{- $values := dict "--shadow" "shadow" "--autoscaler" "autoscaler.name" "--scheduler-name" "schedulerName" "--leader-elect-resource-name" "fullnameOverride" }}
{{- if hasKey $values $flag }}
{{- fail (printf "extraArgs: set the value %s in place of %s" (get $values $flag) $flag) }}
{{- end }}
{{- end -}}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ include "policy-scheduler.namespace" . }}
  labels:
    {{- include "policy-scheduler.labels" $ | nindent 4 }}
spec:
  {{- /* A second replica in shadow mode would count each bind again. */}}
  replicas: {{ .Values.shadow | ternary (min 1 .Values.replicas) (int .Values.replicas) }}
  strategy:
    {{- if and .Values.shadow $record.claim }}
    # The old pod must let go of a claim that only one node can mount.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: policy-scheduler
  template:
    metadata:
      labels:
        {{- merge (dict "app.kubernetes.io/name" "policy-scheduler") (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # It cannot place its own first pod.
      schedulerName: default-scheduler
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | default (include "policy-scheduler.clusterName" .) | toYaml }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # Stopping takes up to 15 s for binds, and a few more for events, policies and the lease.
      terminationGracePeriodSeconds: 45
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      # Unlike anti-affinity, this still lets both replicas run, and roll, on a cluster of one node.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: policy-scheduler
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- else }}
      # Only a preference, since nodes need not have a zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: policy-scheduler
      {{- end }}
      {{- with $security }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
      - name: scheduler
        image: {{ toYaml $image }}
        {{- with .Values.image.pullPolicy }}
        imagePullPolicy: {{ . }}
        {{- end }}
        args:
        - --scheduler-name={{ .Values.schedulerName }}
        - --policy-namespace=$(POD_NAMESPACE)
        {{- if .Values.shadow }}
        - --shadow
        {{- else }}
        - --leader-elect=true
        - --leader-elect-resource-name={{ $name }}
        - --leader-elect-resource-namespace=$(POD_NAMESPACE)
        {{- end }}
        - --secure-port=10259
        - --kube-api-qps=200
        - --kube-api-burst=400
        {{- if .Values.config }}
        - --config=/etc/policy-scheduler/config.yaml
        {{- end }}
        {{- with .Values.require }}
        - {{ printf "--require=%s" (join "," .) | quote }}
        {{- end }}
        {{- with .Values.feeds.prometheusURL }}
        - {{ printf "--prometheus-url=%s" . | quote }}
        {{- end }}
        {{- if $autoscaler.name }}
        - --autoscaler={{ $autoscaler.name }}
        - --max-node-requests={{ $autoscaler.maxNodeRequests | default 200 | int }}
        {{- range $autoscaler.poolLabels }}
        - --pool-label={{ . }}
        {{- end }}
        {{- end }}
        {{- if $record.claim }}
        - --record=/recording
        - --record-max-size={{ $record.maxSize }}
        {{- range $record.keep }}
        - --record-keep={{ . }}
        {{- end }}
        {{- end }}
        {{- if .Values.monitoring.publicMetrics }}
        - --authorization-always-allow-paths=/healthz,/readyz,/livez,/metrics
        {{- end }}
        {{- with .Values.extraArgs }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        env:
        {{- if not (has "POD_NAMESPACE" $givenEnv) }}
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        {{- end }}
        {{- if not .Values.shadow }}
        # The pod owns its nominees and placeholders, so that none outlives it.
        {{- range $variable, $field := dict "POD_NAME" "name" "POD_UID" "uid" }}
        {{- if not (has $variable $givenEnv) }}
        - name: {{ $variable }}
          valueFrom:
            fieldRef: {fieldPath: metadata.{{ $field }}}
        {{- end }}
        {{- end }}
        {{- end }}
        {{- if not (has "GOMEMLIMIT" $givenEnv) }}
        # Makes Go collect garbage harder as it nears the limit.
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
        {{- end }}
        {{- with .Values.extraEnv }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
        ports:
        - {name: https, containerPort: 10259}
        startupProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 90
        livenessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /livez}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {scheme: HTTPS, port: https, path: /readyz}
          periodSeconds: 5
          timeoutSeconds: 5
        {{- with .Values.resources }}
        resources:
          {{- toYaml . | nindent 10 }}
        {{- end }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
        {{- with $mounts }}
        volumeMounts:
          {{- toYaml . | nindent 10 }}
        {{- end }}
      {{- with $volumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
