# METADATA
# description: Prefer nodes where other apps hold little memory.
# custom:
#   normalize: range
package scheduler.other_teams_memory

_others := [n | some n in input.neighbors; n.labels.app != input.pod.metadata.labels.app]

score := 0 - sum([n.requests.memory | some n in _others])
