# Written by `make manifests` from deploy/chart/templates/deployment.yaml. Do not edit.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: policy-scheduler
  namespace: policy-scheduler
  labels:
    app.kubernetes.io/name: policy-scheduler
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: policy-scheduler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: policy-scheduler
    spec:
      # It cannot place its own first pod.
      schedulerName: default-scheduler
      serviceAccountName: policy-scheduler
      priorityClassName: policy-scheduler
      # Stopping takes up to 15 s for binds, and a few more for events, policies and the lease.
      terminationGracePeriodSeconds: 45
      nodeSelector:
        kubernetes.io/os: linux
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
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: scheduler
        image: policy-scheduler:dev
        args:
        - --scheduler-name=policy-scheduler
        - --policy-namespace=$(POD_NAMESPACE)
        - --leader-elect=true
        - --leader-elect-resource-name=policy-scheduler
        - --leader-elect-resource-namespace=$(POD_NAMESPACE)
        - --secure-port=10259
        - --kube-api-qps=200
        - --kube-api-burst=400
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        # The pod owns its nominees and placeholders, so that none outlives it.
        - name: POD_NAME
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: POD_UID
          valueFrom:
            fieldRef: {fieldPath: metadata.uid}
        # Makes Go collect garbage harder as it nears the limit.
        - name: GOMEMLIMIT
          valueFrom:
            resourceFieldRef: {resource: limits.memory, divisor: "1"}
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
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 250m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        terminationMessagePolicy: FallbackToLogsOnError
