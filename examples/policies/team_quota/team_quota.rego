# METADATA
# description: A team may borrow idle room beyond its quota, and gives it back to a team that is under its own.
# custom:
#   params:
#     # A label of pods.
#     team_label: team
#     resource: cpu
package scheduler.team_quota

counts := {"used": {
	"selector": {},
	"namespace_selector": {},
	"sum": input.params.resource,
	"group_by": input.params.team_label,
}}

# Within its quota, a pod may evict another team's pod of the same priority.
allow_eviction if {
	_victim_request > 0
	_victim_team != _team
	_needs_resource
	_used(_team) + _request <= _quota(_team)
}

# A team loses pods only while it is over its quota, whatever the priorities. The last may take it below.
deny_eviction contains "node(s) had pods within their team's quota" if {
	_victim_request > 0
	_victim_team != _team
	not _victim_borrows
	not _system_critical
}

_victim_borrows if _used(_victim_team) + _victim_held > _quota(_victim_team)

# The priority of system-cluster-critical, which no other class but system-node-critical reaches.
_system_critical if input.pod.spec.priority >= 2000000000

default _team := ""

_team := input.pod.metadata.labels[input.params.team_label]

_victim_team := input.victim.labels[input.params.team_label]

_victim_request := input.victim.requests[input.params.resource]

_request := object.get(input.requests, input.params.resource, 0)

_needs_resource if _request > 0

# So does a leader, for its workers' sake.
_needs_resource if input.gang_requests[input.params.resource] > 0

# A gang that holds room will use all of that at once.
default _victim_held := 0

_victim_held := input.victim.held[input.params.resource]

_used(team) := object.get(input.counts.used.groups, team, 0)

_quota(team) := to_number(object.get(data.quotas, team, 0))
