about: Without --autoscaler, a pod that only a custom filter refuses gets an event.
projectOnly: true
given:
- {kind: Node, metadata: {name: a, labels: {policy-scheduler/dedicated: cronjob}}}
steps:
- create: [{kind: Pod, metadata: {name: web}}]
  expect:
  - {pod: web, pending: [reserved for CronJobs], event: HiddenFromAutoscaler}
