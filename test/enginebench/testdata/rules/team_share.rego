# METADATA
# description: A team's share of a node's CPU, asked as a question.
package scheduler.team_share

counts["team"] := {
	"selector": {"team": input.pod.metadata.labels.team},
	"topology_key": "kubernetes.io/hostname",
	"sum": "cpu",
}

deny contains "node(s) had enough of this team" if input.counts.team.here + input.requests.cpu > input.allocatable.cpu * 0.2
