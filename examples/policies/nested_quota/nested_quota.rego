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
	_used([_team]) + input.requests[input.params.resource] <= _team_quota(_team)
}

allow_eviction if {
	_contested
	not _same_organisation
	own := _organisation(_team)
	_used(object.keys(own.teams)) + input.requests[input.params.resource] <= to_number(own.quota)
}

deny_eviction contains "node(s) had pods within their team's quota" if {
	_contested
	_used([_victim_team]) <= _team_quota(_victim_team)
}

deny_eviction contains "node(s) had pods within their organisation's quota" if {
	_contested
	not _same_organisation
	theirs := _organisation(_victim_team)
	_used(object.keys(theirs.teams)) <= to_number(theirs.quota)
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

_organisation(team) := [one | some one in data.organisations; one.teams[team] >= 0][0]

_same_organisation if _organisation(_team).teams[_victim_team] >= 0

_team_quota(team) := sum([one.teams[team] | some one in data.organisations])

_used(teams) := sum([input.counts.used.groups[team] | some team in teams])
