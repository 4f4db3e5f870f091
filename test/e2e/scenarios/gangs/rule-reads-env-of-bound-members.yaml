about: A gang rule that reads env counts the members that were bound before the rule came, and after a restart.
projectOnly: true
given:
- {kind: Node, metadata: {name: a}}
- {kind: Pod, metadata: {name: first}, spec: {nodeName: a, containers: [{env: [{name: JOB, value: train}]}]}}
steps:
- wait: 1
- create:
  - kind: ConfigMap
    metadata: {name: jobs, namespace: kube-system, labels: {policy-scheduler/policies: "true"}}
    data:
      jobs.rego: |
        package scheduler.jobs

        gang := {"name": variable.value, "min": 2} if {
          some variable in input.pod.spec.containers[0].env
          variable.name == "JOB"
        }

  - {kind: Pod, metadata: {name: canary}, spec: {requests: {cpu: "100"}, containers: [{env: [{name: JOB, value: other}]}]}}
  expect:
  - {object: {kind: Pod, metadata: {name: canary}, status: {conditions: [{message: "~waiting for gang other"}]}}}
- create:
  - {kind: Pod, metadata: {name: second}, spec: {containers: [{env: [{name: JOB, value: train}]}]}}
  expect:
  - {pod: second, node: [a]}
- restart: true
  create:
  - {kind: Pod, metadata: {name: third}, spec: {containers: [{env: [{name: JOB, value: train}]}]}}
  expect:
  - {pod: third, node: [a]}
