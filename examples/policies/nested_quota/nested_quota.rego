# METADATA
# description: Quotas for organisations, and for the teams in each. Idle room is lent, and taken back at either level.
# custom:
#   params:
#     # A label of pods.
#     team_label: team
#     resource: cpu
package scheduler.nested_quota

counts := {"used": {
	"selector": {},
	"namespace_selector": {},
	"sum": input.params.resource,
	"group_by": input.params.team_label,
}}

# Within one organisation the teams' quotas decide, and between two the organisations'.
allow_eviction if {
	_contested
	_same_organisation
	_needs_resource
	_used([_team]) + _request <= _team_quota(_team)
}

allow_eviction if {
	_contested
	not _same_organisation
	_needs_resource
	own := _organisation(_team)
	_used(object.keys(own.teams)) + _request <= to_number(own.quota)
}

deny_eviction contains "node(s) had pods within their team's quota" if {
	_contested
	_used([_victim_team]) + _victim_held <= _team_quota(_victim_team)
}

deny_eviction contains "node(s) had pods within their organisation's quota" if {
	_contested
	not _same_organisation
	theirs := _organisation(_victim_team)
	_used(object.keys(theirs.teams)) + _victim_held <= to_number(theirs.quota)
}

deny_eviction contains "node(s) had pods whose quota is not known" if {
	_contested
	not data.organisations
}

# A system-critical pod goes by its priority alone.
_contested if {
	input.victim.requests[input.params.resource] > 0
	_victim_team != _team
	not _system_critical
}

_system_critical if input.pod.spec.priority >= 2000000000

default _team := ""

_team := input.pod.metadata.labels[input.params.team_label]

_victim_team := input.victim.labels[input.params.team_label]

_request := object.get(input.requests, input.params.resource, 0)

_needs_resource if _request > 0

# So does a leader, for its workers' sake.
_needs_resource if input.gang_requests[input.params.resource] > 0

# A gang that holds room will use all of that at once.
default _victim_held := 0

_victim_held := input.victim.held[input.params.resource]

_organisation(team) := [one | some one in data.organisations; one.teams[team] >= 0][0]

_same_organisation if _organisation(_team).teams[_victim_team] >= 0

_team_quota(team) := sum([one.teams[team] | some one in data.organisations])

_used(teams) := sum([input.counts.used.groups[team] | some team in teams])
