# METADATA
# description: Sum each team's CPU, and look the pod's team up.
package scheduler.team_totals

teams := {n.labels.team | some n in input.neighbors}

held[team] := sum([n.requests.cpu | some n in input.neighbors; n.labels.team == team]) if some team in teams

deny contains "node(s) had too much of this team" if {
	object.get(held, input.pod.metadata.labels.team, 0) + input.requests.cpu > input.allocatable.cpu / 5
}
