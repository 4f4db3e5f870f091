# METADATA
# description: A marked Job starts with a minimum of pods, grows into idle room, and gives that back to other such Jobs.
# custom:
#   params:
#     # An annotation of the Job.
#     annotation: example.com/min-pods
package scheduler.elastic_gang

applies if _minimum(input.owners[0])

gang := {"name": input.owners[0].name, "min": _minimum(input.owners[0])}

counts := {"running": {"selector": {}, "namespace_selector": {}, "group_by": "batch.kubernetes.io/controller-uid"}}

# A Job grows only after the others of its priority have their minimum.
queue_rank := -1000000 if _spare(input.owners[0]) >= 0

# A Job below its minimum may evict the pods that another has beyond its own.
allow_eviction if {
	_spare(input.owners[0]) < 0
	_spare(input.victim.owners[0]) > 0
}

_spare(job) := object.get(input.counts.running.groups, job.uid, 0) - _minimum(job)

_minimum(job) := to_number(text) if {
	job.kind == "Job"
	text := job.annotations[input.params.annotation]
	regex.match(`^[1-9][0-9]{0,5}$`, text)
}
