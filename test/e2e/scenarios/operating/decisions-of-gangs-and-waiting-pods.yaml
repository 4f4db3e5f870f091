about: The decision also reaches members of a gang, a pod that waited for its volume, and one that preempted.
projectOnly: true
given:
- {kind: Node, metadata: {name: large}, status: {allocatable: {cpu: "64", memory: 128Gi}}}
- {kind: Node, metadata: {name: small}}
- {kind: StorageClass, metadata: {name: late}, provisioner: disks.example.com, volumeBindingMode: WaitForFirstConsumer}
- {kind: PriorityClass, metadata: {name: decisive}, value: 1000}
- kind: PersistentVolumeClaim
  metadata: {name: data}
  spec: {storageClassName: late, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
steps:
- create:
  - kind: Pod
    copies: 2
    metadata: {name: member, labels: {policy-scheduler/gang: pair}, annotations: {policy-scheduler/gang-min: "2"}}
    spec: {requests: {cpu: "2", memory: 4Gi}}
  expect:
  - {object: {kind: Pod, metadata: {name: member-0, annotations: {policy-scheduler/decision: '~"runnerUp":{"node":"small"'}}}}
  - {object: {kind: Pod, metadata: {name: member-1, annotations: {policy-scheduler/decision: '~"runnerUp":{"node":"small"'}}}}
- create:
  - kind: Pod
    metadata: {name: stateful}
    spec: {requests: {cpu: "2", memory: 4Gi}, volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}
  expect:
  - {object: {kind: PersistentVolumeClaim, metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: large}}}}
- create:
  - kind: PersistentVolume
    metadata: {name: made}
    spec: {storageClassName: late, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, csi: {driver: disks.example.com, volumeHandle: made}}
    status: {phase: Bound}
- patch:
  - {kind: PersistentVolumeClaim, metadata: {name: data, annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {volumeName: made}}
  - {kind: PersistentVolumeClaim, metadata: {name: data}, status: {phase: Bound}}
  expect:
  - {object: {kind: Pod, metadata: {name: stateful, annotations: {policy-scheduler/decision: '~"runnerUp":{"node":"small"'}}}}
- create:
  - {kind: Pod, metadata: {name: urgent}, spec: {priorityClassName: decisive, requests: {cpu: "63"}}}
  expect:
  - {object: {kind: Pod, metadata: {name: urgent, annotations: {policy-scheduler/decision: '~"unscored":"nomination"'}}}}
