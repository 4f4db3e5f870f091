about: A pod's owners continue through an object of a fed kind, from the pod's first attempt, and an edit to that object wakes the pod.
projectOnly: true
given:
- kind: CustomResourceDefinition
  metadata: {name: trainings.ml.example.com}
  spec:
    group: ml.example.com
    scope: Namespaced
    names: {kind: Training, plural: trainings, singular: training}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
- {kind: Node, metadata: {name: n1}}
- kind: ConfigMap
  metadata: {name: trainings, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    trainings.feed.yaml: |
      trainings:
        objects: {apiVersion: ml.example.com/v1, kind: Training}
    paused.rego: |
      package scheduler.paused

      deny contains sprintf("node(s) waited for team %s of %s", [owner.labels.team, input.owners[2].kind]) if {
        some owner in input.owners
        owner.spec.paused == true
      }
steps:
- create:
  - {kind: CronJob, metadata: {name: nightly}, spec: {schedule: "@daily"}}
  - kind: Training
    metadata: {name: llm, labels: {team: vision}, ownerReferences: [{kind: CronJob, name: nightly}]}
    spec: {paused: true}
  - {kind: Job, metadata: {name: workers, ownerReferences: [{kind: Training, name: llm}]}}
  - {kind: Pod, metadata: {name: p, ownerReferences: [{kind: Job, name: workers}]}}
  expect:
  - {pod: p, pending: [waited for team vision of CronJob]}
- patch:
  - {kind: Training, metadata: {name: llm}, spec: {paused: false}}
  expect:
  - {pod: p, node: [n1]}
