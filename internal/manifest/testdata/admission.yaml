# Objects in an order that an API server accepts. Each pod and claim leaves out
# something that the server fills in.
{apiVersion: v1, kind: Namespace, metadata: {name: limited}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: limited}
spec:
  limits:
  - {type: Container, max: {cpu: 4}, default: {memory: 1Gi}, defaultRequest: {memory: 256Mi}, min: {ephemeral-storage: 1Mi}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: usual}, value: 10, globalDefault: true}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: polite}, value: 500, preemptionPolicy: Never}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: sandbox}
handler: sandbox
overhead: {podFixed: {cpu: 250m, memory: 120Mi}}
scheduling:
  nodeSelector: {sandbox: "true"}
  tolerations: [{key: sandbox, operator: Exists, effect: NoSchedule}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: example.com/disk
---
{apiVersion: v1, kind: Node, metadata: {name: capacity-only}, status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], csi: {driver: example.com, volumeHandle: disk}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: default-class}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
status: {phase: Pending} # the test's server has no controller to bind it
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: no-class}
spec: {storageClassName: "", accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
status: {phase: Pending}
---
apiVersion: v1
kind: Pod
metadata: {name: limits-only}
spec:
  initContainers: [{name: i, image: i, resources: {limits: {cpu: 3}}}]
  containers: [{name: c, image: i, resources: {requests: {cpu: 0, memory: "0.0001"}, limits: {cpu: 1, example.com/gpu: 1}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: pod-level-limits}
spec:
  resources: {limits: {cpu: 2, memory: 1Gi}}
  containers:
  - {name: a, image: i, resources: {requests: {cpu: 100m, ephemeral-storage: 1Gi}}}
  - {name: b, image: i, resources: {limits: {cpu: 200m, hugepages-2Mi: 4Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: pod-level-requests}
spec:
  resources: {requests: {memory: 1Gi}}
  containers: [{name: c, image: i, resources: {requests: {cpu: 100m}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: limit-range, namespace: limited}
spec:
  priorityClassName: polite
  initContainers: [{name: i, image: i}]
  containers: [{name: c, image: i, resources: {limits: {memory: 2Gi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: host-network}
spec:
  priorityClassName: system-node-critical
  hostNetwork: true
  tolerations: [{operator: Exists}]
  containers: [{name: c, image: i, ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: sandboxed}
spec:
  priorityClassName: system-cluster-critical
  runtimeClassName: sandbox
  nodeSelector: {disk: ssd}
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]
  containers: [{name: c, image: i, ports: [{containerPort: 80}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: label-keys, labels: {app: a, revision: r1, tenant: t}}
spec:
  containers: [{name: c, image: i}]
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [revision, absent]}
  affinity:
    podAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {matchLabels: {app: a}}, matchLabelKeys: [revision]}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [tenant]}}
---
apiVersion: v1
kind: Pod
metadata: {name: every-default}
spec:
  serviceAccount: default
  schedulingGates: [{name: wait}]
  initContainers:
  - {name: digest, image: "i@sha256:0000000000000000000000000000000000000000000000000000000000000000"}
  - {name: latest, image: "i:latest", volumeMounts: [{name: bare, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}]}
  - {name: port, image: "registry.example:5000/i"}
  containers:
  - name: c
    image: i:1
    env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
    livenessProbe: {httpGet: {port: 80}}
    readinessProbe: {grpc: {port: 81}}
    lifecycle: {preStop: {httpGet: {port: 80}}}
  volumes:
  - {name: bare}
  - {name: secret, secret: {secretName: s}}
  - {name: config, configMap: {name: c}}
  - {name: host, hostPath: {path: /data}}
  - {name: down, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
  - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
  - {name: rbd, rbd: {monitors: [m], image: i}}
  - {name: iscsi, iscsi: {targetPortal: p, iqn: "iqn.2001-04.com.example:disk", lun: 0}}
  - {name: azure, azureDisk: {diskName: d, diskURI: "https://disks.example/d"}}
---
apiVersion: v1
kind: Pod
metadata: {name: guaranteed}
spec:
  automountServiceAccountToken: false
  containers: [{name: c, image: i, resources: {limits: {cpu: 1, memory: 1Gi}}}]
