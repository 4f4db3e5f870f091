# docs/install.md explains the installation, and docs/trial.md goes through a first trial.

# No image is published. docs/image.md shows how to build and push one.
image:
  repository: policy-scheduler
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  # Empty means the cluster's default.
  pullPolicy: ""
# As in a pod: [{name: registry-login}]
imagePullSecrets: []

# The name of the objects. Empty means the release's name, with -policy-scheduler added unless it has that.
# Outside the namespace policy-scheduler, cluster-wide objects then also get the namespace's name.
fullnameOverride: ""

# The spec.schedulerName to serve, and the one that routing sets.
schedulerName: policy-scheduler

# Judge other schedulers' binds and place nothing: one replica, with --shadow and read rights.
shadow: false

moves:
  # Grant the right to evict, which policies need to move running pods. None is moved unless a policy asks.
  enabled: false

# Policy, settings, data, feed and test files, as name: text. They are added to the files in the chart's folder policies.
# On the command line, escape the dots: --set-file 'policies.spot\.rego=spot.rego'
policies: {}
# Helm stores the files twice in one compressed Secret of 1 MiB. This much always fits. Files that compress well may have 1024.
policiesMaxKiB: 400
# Place no pod unless these policies are enforced and these keys exist: [no_spot, data.blocked_pools]
# A change restarts the pods.
require: []

feeds:
  # The server that prometheus feeds query, such as http://prometheus.monitoring:9090.
  prometheusURL: ""
  # Read rights beyond those that the chart derives from the *.feed.yaml files among its policies.
  # For feeds in other ConfigMaps, and kinds with an irregular plural: [{apiGroups: [ops.example.com], resources: [people]}]
  extraRules: []

# Makes an autoscaler buy and keep the nodes that the policies need. See docs/autoscalers.md.
autoscaler:
  # cluster-autoscaler or karpenter. It grants the rights to patch nodes, and to create pods in the release's namespace.
  name: ""
  # The node labels that name a pool. Empty means those of Karpenter and the clouds.
  poolLabels: []
  maxNodeRequests: 200

# Record the cluster's history, for replay. See docs/replay.md.
record:
  # An existing PersistentVolumeClaim. Each replica writes to it, so it must be ReadWriteMany, except for a shadow.
  claim: ""
  maxSize: 1Gi
  # Fields and annotations to record though they might hold a secret: [example.com/cost-centre]
  keep: []

# Sets schedulerName on new pods in namespaces labelled policy-scheduler/route=true. See docs/routing.md.
routing:
  enabled: false
  # The share of workloads that are routed, from 0 to 100.
  percent: 100
  # Route the pods of DaemonSets too.
  daemonSets: false
  # v1 or v1beta1, of MutatingAdmissionPolicy. Empty means the newest that the cluster serves.
  apiVersion: ""

# A KubeSchedulerConfiguration, in which apiVersion and kind may be left out. A change restarts the pods.
config: {}
# More flags, such as --logging-format=json. They come last, so they override the chart's.
extraArgs: []

monitoring:
  # Serve /metrics to anyone who can reach the pod. In shadow mode this also drops the right to review tokens.
  publicMetrics: false
  # Service accounts that may read the metrics: [{name: prometheus, namespace: monitoring}]
  scrapers: []
  # The next two need the Prometheus Operator's CRDs. Their labels are for its selectors.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # The Secret, in the release's namespace, that holds the scraper's token: {name: scraper-token, key: token}
    # Empty means that the chart makes an account that may only read the metrics, and its Secret.
    tokenSecret: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    # Empty means the release's namespace.
    namespace: ""

# One leads and the others stand by.
replicas: 2
# No CPU limit: throttling would make policies time out and the lease lapse.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 2Gi}
# An existing PriorityClass. Empty means that the chart makes one.
priorityClassName: ""
# On OpenShift, set runAsUser and runAsGroup to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
# Empty means a preference for different zones.
affinity: {}
podLabels: {}
podAnnotations: {}
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
