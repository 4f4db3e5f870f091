package main

// quotaPreemptionCase evicts under the quota and run-time policies, beside kube-scheduler's plain preemption.
var quotaPreemptionCase = besidePeer("preemption-quota", full,
	trial{workload: "urgent", fraction: 10, policies: []string{"team_quota", "min_run_time"}})

// leastServedCase ranks a backlog of 50 teams by what each uses, beside as many pods with no ranking.
var leastServedCase = benchCase{
	name:     "least-served",
	scene:    plain,
	own:      trial{workload: "teams", perNode: true, policies: []string{"least_served"}},
	baseline: trial{workload: "basic", perNode: true},
}

// backlogSize returns how many pods a trial measures.
func (c *cluster) backlogSize(t trial) int {
	if t.perNode {
		return c.nodes
	}
	return max(c.pods/max(t.fraction, 1), minPods)
}
