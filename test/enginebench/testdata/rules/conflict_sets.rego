# METADATA
# description: The pod's rivals and the node's apps are two sets.
package scheduler.conflict_sets

rivals := {c.b | some c in data.conflicts; c.a == input.pod.metadata.labels.app}

apps := {n.labels.app | some n in input.neighbors}

deny contains "node(s) ran a conflicting app" if count(rivals & apps) > 0
