# METADATA
# description: A node runs few apps, this one included.
package scheduler.apps_with_mine

_apps := {n.labels.app | some n in input.neighbors} | {input.pod.metadata.labels.app}

deny contains "node(s) ran too many apps" if count(_apps) > 33
