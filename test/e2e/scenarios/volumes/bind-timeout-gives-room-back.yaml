about: A pod whose volume does not come in time says so, and gives its room to another.
profile: {pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: 2}}]}
given:
- {kind: Node, metadata: {name: n1}}
- {kind: StorageClass, metadata: {name: disk}, provisioner: disk.example.com, volumeBindingMode: WaitForFirstConsumer}
- {kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
steps:
- create:
  - {kind: Pod, metadata: {name: waiting}, spec: {requests: {cpu: "3"}, volumes: [{name: v0, persistentVolumeClaim: {claimName: data}}]}}
  expect:
  - {object: {kind: PersistentVolumeClaim, metadata: {name: data, annotations: {volume.kubernetes.io/selected-node: n1}}}}
- create:
  - {kind: Pod, metadata: {name: next}, spec: {requests: {cpu: "3"}}}
  expect:
  - {pod: next, node: [n1]}
  - {pod: waiting, unbound: true, event: FailedScheduling}
