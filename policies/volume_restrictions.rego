# METADATA
# description: A disk or claim that cannot be shared is used by one pod at a time.
# custom:
#   order: 60
#   preempt: true
#   stock: true
package scheduler.volume_restrictions

applies if count(input.claims) + count(input.disks) > 0

deny contains "node(s) had no available disk" if _disk_taken

deny contains _exclusive if {
	not _disk_taken
	some claim in input.claims
	claim.users > 0
	"ReadWriteOncePod" in claim.object.spec.accessModes
}

_exclusive := concat(" ", [
	"node(s) unavailable due to PersistentVolumeClaim",
	"with ReadWriteOncePod access mode already in-use by another pod",
])

_disk_taken if {
	some wanted in input.disks
	some used in input.used_disks
	wanted.kind == used.kind
	wanted.id == used.id
	_same_storage(wanted, used)
	not _shareable(wanted, used)
}

_same_storage(a, _) if a.kind != "rbd"

# Two Ceph clusters may each have an image of one name.
_same_storage(a, b) if {
	some monitor in a.monitors
	monitor in b.monitors
}

_shareable(a, b) if {
	a.kind != "awsElasticBlockStore"
	a.read_only
	b.read_only
}
