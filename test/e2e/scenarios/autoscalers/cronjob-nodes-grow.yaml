about: When the CronJob nodes are full, one more is bought, although an ordinary node has room.
projectOnly: true
flags: [--autoscaler=cluster-autoscaler, --pool-label=pool]
pools:
- {kind: Node, metadata: {name: steady, labels: {pool: steady}}}
- {kind: Node, metadata: {name: cron, labels: {pool: cron, policy-scheduler/dedicated: cronjob}}}
given:
- {kind: Node, metadata: {name: a, labels: {pool: cron, policy-scheduler/dedicated: cronjob}}}
- {kind: Pod, metadata: {name: fills-a}, spec: {nodeName: a, requests: {cpu: "4"}}}
- {kind: Node, metadata: {name: b, labels: {pool: steady}}}
- {kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 3 * * *"}}
- {kind: Job, metadata: {name: nightly-1, ownerReferences: [{kind: CronJob, name: nightly}]}}
steps:
- create:
  - {kind: Pod, metadata: {name: run, labels: {app: run}, ownerReferences: [{kind: Job, name: nightly-1}]}, spec: {requests: {cpu: "2"}}}
  expect:
  - {pod: run, node: [cron-new-0]}
- wait: 3
  expect:
  - {bought: {cron: 1}}
  - {pods: policy-scheduler/node-request, perNode: {}}
