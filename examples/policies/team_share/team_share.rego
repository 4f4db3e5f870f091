# METADATA
# description: One team's pods, over all its namespaces, request at most a share of a node pool.
# custom:
#   preempt: false
#   params:
#     # A label of namespaces.
#     team_label: team
#     pool_label: pool
#     pool: shared
#     resource: cpu
#     percent: 50
#     # Overrides percent, such as {search: 70}.
#     percent_by_team: {}
package scheduler.team_share

applies if {
	_team
	input.requests[input.params.resource] > 0
}

counts := {"team": {
	"selector": {},
	"namespace_selector": {"matchLabels": {input.params.team_label: _team}},
	"node_selector": {"matchLabels": {input.params.pool_label: input.params.pool}},
	"sum": input.params.resource,
}}

deny contains "node(s) were in a pool where the team would exceed its share" if {
	input.node.metadata.labels[input.params.pool_label] == input.params.pool
	not _within_share
}

_team := input.pod_namespace.metadata.labels[input.params.team_label]

_within_share if {
	wanted := input.counts.team.total + input.requests[input.params.resource]
	percent := object.get(input.params.percent_by_team, _team, input.params.percent)
	wanted * 100 <= input.counts.team.allocatable * percent
}
