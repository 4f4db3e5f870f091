# Prometheus rules for the job policy-scheduler. docs/metrics.md says how to load them.
groups:
- name: policy-scheduler
  rules:
  - alert: PolicySchedulerNoLeader
    expr: absent(leader_election_master_status{job="policy-scheduler"} == 1)
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica leads, or the leader cannot be scraped.
      description: New pods may stay pending. Look at the scheduler's pods, their logs and the lease.

  - alert: PolicySchedulerNotLoaded
    expr: policy_scheduler_ready{job="policy-scheduler"} == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: '{{ $labels.instance }} has not read the cluster or the policies.'
      description: It places nothing, and cannot take over. Its log names what it cannot read.

  - alert: PolicySchedulerLoopStuck
    expr: policy_scheduler_loop_responsive{job="policy-scheduler"} == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The scheduling loop of {{ $labels.instance }} does not answer.
      description: Look for a slow policy. If there is none, save /debug/pprof/goroutine and delete the pod.

  - alert: PolicySchedulerNoStandby
    expr: count(policy_scheduler_build_info{job="policy-scheduler"}) < 2
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Only one replica answers.
      description: If it fails, no pod is placed until another has started.

  - alert: PolicySchedulerBrokenSource
    expr: max(policy_scheduler_broken_sources{job="policy-scheduler"}) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: An edit to the policies is not in force.
      description: The log, and a ConfigMap's policy-scheduler/status annotation, give the file and the line.

  - alert: PolicySchedulerFeedDown
    expr: min by (feed) (policy_scheduler_feed_up{job="policy-scheduler"}) == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: The feed {{ $labels.feed }} cannot be read.
      description: Rules see its last values, or fail if it has none. The log, and its ConfigMap's status, say why.

  - alert: PolicySchedulerPolicyErrors
    expr: sum by (profile, policy) (rate(policy_scheduler_policy_errors_total{job="policy-scheduler"}[10m])) > 0
    for: 1m
    labels: {severity: warning}
    annotations:
      summary: The policy {{ $labels.policy }} fails or times out.
      description: A filter that fails refuses the node. Mend the policy, or set its mode to audit.

  - alert: PolicySchedulerSlowPolicy
    expr: |
      histogram_quantile(0.99, sum by (profile, policy, le) (rate(policy_scheduler_policy_duration_seconds_bucket{job="policy-scheduler"}[10m]))) > 0.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The policy {{ $labels.policy }} takes {{ $value | humanizeDuration }} for some pods.
      description: All other pods wait meanwhile. policy-scheduler check says what makes it run once for each node.

  - alert: PolicySchedulerAttemptErrors
    expr: |
      sum by (profile) (rate(scheduler_schedule_attempts_total{job="policy-scheduler", result="error"}[10m]))
      / sum by (profile) (rate(scheduler_schedule_attempts_total{job="policy-scheduler"}[10m])) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value | humanizePercentage }} of attempts end in an error.'
      description: The FailedScheduling events of pending pods name the policy or the refused write.

  - alert: PolicySchedulerMovesFailing
    expr: sum by (policy) (increase(policy_scheduler_moves_total{job="policy-scheduler", result=~"astray|refused"}[1h])) > 3
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Moves that the policy {{ $labels.policy }} asks for go astray, or are refused.
      description: The MoveBlocked events of its pods say why. To stop its moves, set its mode to audit.

  - alert: PolicySchedulerBacklog
    expr: sum(scheduler_pending_pods{job="policy-scheduler", queue="active"}) > 100
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} pods wait for their turn.'
      description: If the CPU is idle, raise --kube-api-qps. If it is busy, look for a slow policy.

  - alert: PolicySchedulerUnschedulablePods
    expr: sum(scheduler_pending_pods{job="policy-scheduler", queue="unschedulable"}) > 0
    for: 30m
    labels: {severity: info}
    annotations:
      summary: '{{ $value }} pods fit no node.'
      description: policy-scheduler explain POD shows what each policy says of each node.

  - alert: PolicySchedulerNoNodeWouldHelp
    expr: sum(policy_scheduler_autoscaler_pods{job="policy-scheduler", reason="RefusedByPolicy"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: '{{ $value }} pods wait, and no new node would take them.'
      description: policy-scheduler explain POD shows why each pool is refused.
