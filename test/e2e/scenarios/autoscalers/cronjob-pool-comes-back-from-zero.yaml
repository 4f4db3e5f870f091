about: A tainted CronJob pool whose last node has gone is bought from again, also after a restart.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
- kind: Node
  metadata: {name: cron, labels: {pool: cron, policy-scheduler/dedicated: cronjob}}
  spec: {taints: [{key: policy-scheduler/dedicated, value: cronjob, effect: NoSchedule}]}
given:
- kind: Node
  metadata: {name: a, labels: {pool: cron, policy-scheduler/dedicated: cronjob}}
  spec: {taints: [{key: policy-scheduler/dedicated, value: cronjob, effect: NoSchedule}]}
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- {kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 3 * * *"}}
- {kind: Job, metadata: {name: nightly-1, ownerReferences: [{kind: CronJob, name: nightly}]}}
steps:
- wait: 1
- delete: [{kind: Node, metadata: {name: a}}]
- restart: true
  create:
  - {kind: Pod, metadata: {name: run, ownerReferences: [{kind: Job, name: nightly-1}]}, spec: {requests: {cpu: "2"}}}
  expect:
  - {pod: run, node: [cron-new-0]}
  - {bought: {cron: 1}}
  - {pods: policy-scheduler/node-request, perNode: {}}
