# METADATA
# description: Batch pods start only between two hours of the local clock.
# custom:
#   preempt: false
#   params:
#     label: workload
#     value: batch
#     time_zone: Europe/Berlin
#     opens: 22
#     closes: 6
package scheduler.night_batch

applies if input.pod.metadata.labels[input.params.label] == input.params.value

deny contains "node(s) were closed to batch pods at this hour" if not _open

_hour := time.clock([input.now * 1000000000, input.params.time_zone])[0]

# Hours are counted from the opening, so the window may span midnight.
_open if _since_opening(_hour) < _since_opening(input.params.closes)

_since_opening(hour) := ((hour + 24) - input.params.opens) % 24
