about: A policy is enforced for a share of the workloads in some namespaces, and a change to either wakes its pods.
projectOnly: true
given:
- {kind: Namespace, metadata: {name: trial, labels: {stage: test}}}
- {kind: Node, metadata: {name: a}}
- kind: ConfigMap
  metadata: {name: rules, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
  data:
    closed.cel.yaml: "closed: {namespace_selector: {stage: test}, deny: [{message: node(s) were closed}]}"
    settings.yaml: "settings: {closed: {percent: 100}}"
steps:
- create:
  - {kind: Pod, metadata: {name: api, namespace: trial}}
  - {kind: Pod, metadata: {name: web, namespace: trial}}
  - {kind: Pod, metadata: {name: elsewhere}}
  expect:
  - {pod: trial/api, pending: [were closed]}
  - {pod: trial/web, pending: [were closed]}
  - {pod: elsewhere, node: [a]}
- patch:
  - kind: ConfigMap
    metadata: {name: rules, namespace: kube-system}
    data: {settings.yaml: "settings: {closed: {percent: 50}}"}
  expect:
  - {pod: trial/api, pending: [were closed]}
  - {pod: trial/web, node: [a], event: PolicyAudit}
- patch:
  - {kind: Namespace, metadata: {name: trial, labels: {stage: live}}}
  expect:
  - {pod: trial/api, node: [a]}
