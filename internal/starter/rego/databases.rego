# METADATA
# description: Databases stay off spot nodes, and prefer fast disks.
# custom:
#   weight: 2
package scheduler.databases

# Other pods skip this policy. A rule for all pods should skip DaemonSets', which have no other node to go to:
#   applies if not input.owners[0].kind == "DaemonSet"
applies if input.pod.metadata.labels.tier == "db"

# Any reason refuses the node, and shows in a pending pod's message.
deny contains "node(s) were spot nodes" if input.node.metadata.labels.pool == "spot"

# From 0 to 100. The node with the highest weighted sum over all policies wins.
score := 100 if input.node.metadata.labels.disk == "ssd"
