apiVersion: v1
kind: Pod
metadata:
  name: app-$APP-7c9f8d6b5-$ID
  generateName: app-$APP-7c9f8d6b5-
  namespace: team-$TEAM
  uid: $ID-52c1-4f0e-9d57-3a8b6c1d2e4f
  resourceVersion: "2$ID"
  creationTimestamp: "2030-01-01T09:00:00Z"
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
  labels: {app.kubernetes.io/name: app-$APP, app.kubernetes.io/part-of: team-$TEAM, pod-template-hash: 7c9f8d6b5}
  ownerReferences:
  - {apiVersion: apps/v1, kind: ReplicaSet, name: app-$APP-7c9f8d6b5, uid: $APP-0000-4f0e-9d57-3a8b6c1d2e4f,
     controller: true, blockOwnerDeletion: true}
spec:
  nodeName: $NODE
  containers:
  - name: app
    image: registry.example.com/app-$APP:1.4.2
    imagePullPolicy: IfNotPresent
    env: [{name: LOG_LEVEL, value: info}, {name: DATABASE_URL, value: "postgres://db.team-$TEAM:5432/app"}]
    ports: [{name: http, containerPort: 8080, protocol: TCP}]
    resources: &resources {requests: &requests {cpu: $CPUm, memory: $MEMORYMi}, limits: {memory: $MEMORYMi}}
    terminationMessagePath: /dev/termination-log
    terminationMessagePolicy: File
    volumeMounts: &mounts [{name: kube-api-access-$ID, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}]
  dnsPolicy: ClusterFirst
  enableServiceLinks: true
  preemptionPolicy: PreemptLowerPriority
  priority: 0
  restartPolicy: Always
  schedulerName: default-scheduler
  securityContext: {}
  serviceAccount: default
  serviceAccountName: default
  terminationGracePeriodSeconds: 30
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}
  volumes:
  - name: kube-api-access-$ID
    projected:
      defaultMode: 420
      sources:
      - serviceAccountToken: {expirationSeconds: 3607, path: token}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
      - downwardAPI: {items: [{path: namespace, fieldRef: {apiVersion: v1, fieldPath: metadata.namespace}}]}
status:
  phase: Running
  qosClass: Burstable
  startTime: "2030-01-01T09:00:00Z"
  hostIP: 10.0.0.1
  podIP: 10.64.0.17
  podIPs: [{ip: 10.64.0.17}]
  conditions:
  - &condition {type: PodReadyToStartContainers, status: "True", lastProbeTime: null, lastTransitionTime: "2030-01-01T09:00:02Z"}
  - {<<: *condition, type: Initialized}
  - {<<: *condition, type: Ready}
  - {<<: *condition, type: ContainersReady}
  - {<<: *condition, type: PodScheduled}
  containerStatuses:
  - name: app
    allocatedResources: *requests
    resources: *resources
    containerID: containerd://$ID5d41402abc4b2a76b9719d911017c5925d41402abc4b2a76b9719d91
    image: registry.example.com/app-$APP:1.4.2
    imageID: registry.example.com/app-$APP@sha256:$APP7d793037a0760186574b0282f2f435e77d793037a0760186574b0282
    ready: true
    started: true
    restartCount: 0
    lastState: {}
    state: {running: {startedAt: "2030-01-01T09:00:01Z"}}
    volumeMounts: *mounts
