# METADATA
# description: Prefer nodes that run many other apps.
# custom:
#   normalize: range
package scheduler.other_apps

score := count({n.labels.app | some n in input.neighbors; n.labels.app != input.pod.metadata.labels.app})
