# METADATA
# description: Tells an owner's kind from a kind of the same name in another API group.
package lib.owner_kind

# METADATA
# description: |
#   The names by which an owner's kind is known. One is Kind.group, as kubectl spells it.
#   The other is the bare Kind, unless that belongs to one of Kubernetes' own controllers.
names(owner) := bare | qualified if {
	bare := {owner.kind | not _borrows_name(owner)}
	qualified := {concat(".", [owner.kind, group]) | group := _group(owner.api_version)}
}

_built_in := {
	"CronJob": "batch",
	"DaemonSet": "apps",
	"Deployment": "apps",
	"Job": "batch",
	"ReplicaSet": "apps",
	"ReplicationController": "",
	"StatefulSet": "apps",
}

_borrows_name(owner) if _built_in[owner.kind] != _group(owner.api_version)

_group(api_version) := split(api_version, "/")[0] if contains(api_version, "/")

_group("v1") := ""
