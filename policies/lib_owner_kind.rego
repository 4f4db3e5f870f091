# METADATA
# description: Tells an owner's kind from a kind of the same name in another API group.
package lib.owner_kind

# METADATA
# description: |
#   The names by which an owner's kind is known. One is Kind.group, as kubectl spells it.
#   The other is the bare Kind, unless that belongs to one of Kubernetes' own controllers.
names(owner) := {owner.kind, concat(".", [owner.kind, _group(owner)])} if {
	not _borrows_name(owner)
} else := {concat(".", [owner.kind, _group(owner)])}

_built_in := {
	"CronJob": "batch",
	"DaemonSet": "apps",
	"Deployment": "apps",
	"Job": "batch",
	"ReplicaSet": "apps",
	"ReplicationController": "",
	"StatefulSet": "apps",
}

_borrows_name(owner) if _built_in[owner.kind] != _group(owner)

# An owner in a test may leave out api_version, and is then taken for Kubernetes' own.
_group(owner) := object.get(_built_in, owner.kind, "") if {
	object.get(owner, "api_version", "") == ""
} else := split(owner.api_version, "/")[0] if {
	contains(owner.api_version, "/")
} else := ""
